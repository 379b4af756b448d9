package git

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Modes of a tree entry.
const (
	Regular    = "100644"
	Executable = "100755"
	Link       = "120000"
	Submodule  = "160000"
)

// A File is a change to one path. An empty Mode deletes it.
type File struct {
	Path string
	Mode string
	Data []byte
}

// Text is a regular file.
func Text(path, content string) File { return File{path, Regular, []byte(content)} }

// A Commit is one to be made from data alone, with no work tree and no filter.
type Commit struct {
	Ref     string // is moved to the commit, whatever it held
	Parent  string // empty for none
	Author  string // Name <address>
	At      time.Time
	Message string
	Files   []File
}

// Commit makes c and returns its ID.
func (r Repo) Commit(ctx context.Context, c Commit) (string, error) {
	var in bytes.Buffer
	fmt.Fprintf(&in, "reset %[1]s\ncommit %[1]s\nmark :1\ncommitter %s %d +0000\ndata %d\n%s\n", c.Ref, c.Author, c.At.Unix(), len(c.Message), c.Message)
	if c.Parent != "" {
		fmt.Fprintf(&in, "from %s\n", c.Parent)
	}
	for _, f := range c.Files {
		switch f.Mode {
		case "":
			fmt.Fprintf(&in, "D %s\n", quote(f.Path))
		case Submodule:
			fmt.Fprintf(&in, "M %s %s %s\n", f.Mode, f.Data, quote(f.Path))
		default:
			fmt.Fprintf(&in, "M %s inline %s\ndata %d\n%s\n", f.Mode, quote(f.Path), len(f.Data), f.Data)
		}
	}
	in.WriteString("\nget-mark :1\n")
	return r.Feed(ctx, &in, "fast-import", "--quiet", "--force")
}

// quote writes every byte of a path in octal, which leaves no special case.
func quote(path string) string {
	var out strings.Builder
	for _, b := range []byte(path) {
		out.WriteString(`\` + strconv.FormatInt(0o1000+int64(b), 8)[1:])
	}
	return `"` + out.String() + `"`
}
