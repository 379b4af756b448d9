package source

import (
	"bufio"
	"context"
	"errors"
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/minion-appliance/minion/internal/git"
)

// A Change is the difference between two commits of a mirror.
type Change struct {
	Base, Head string // Base is the merge base
	Submodules int    // in Head; they are not fetched

	mirror  git.Repo
	refs    string // the branches and tags when it was fetched
	folders map[string]bool
	sizes   map[string]int64 // of the files in Head
	special map[string]bool  // its links and submodules
	release func()
}

// Release says that the change and its checkouts are no longer used.
func (c *Change) Release() { c.release() }

func (c *Change) objects() string { return filepath.Join(c.mirror.GitDir, "objects") }

func diffArgs(from, to string, more ...string) []string {
	return append([]string{"diff", "--no-ext-diff", "--no-textconv", "--find-renames", "--unified=3", from, to}, more...)
}

// A ChangedFile is one path that a change touches.
type ChangedFile struct {
	Status  string // Git's letter: A, D, M, R or T
	Path    string
	OldPath string // differs from Path after a rename
	Bytes   int64  // after the change
}

// Files lists what changed.
func (c *Change) Files(ctx context.Context) ([]ChangedFile, error) {
	listing, err := c.mirror.Run(ctx, diffArgs(c.Base, c.Head, "--name-status", "-z")...)
	var files []ChangedFile
	for fields := strings.Split(listing, "\x00"); err == nil && len(fields) > 2; {
		f := ChangedFile{Status: fields[0][:1], OldPath: fields[1], Path: fields[1]}
		if fields = fields[2:]; f.Status == "R" {
			f.Path, fields = fields[0], fields[1:]
		}
		f.Bytes = c.sizes[f.Path]
		files = append(files, f)
	}
	return files, err
}

// Diff returns the unified diff without some paths, or "" and false if it is longer than limit.
func (c *Change) Diff(ctx context.Context, limit int, without ...string) (diff string, fits bool, err error) {
	return readDiff(ctx, c.mirror, c.Base, c.Head, limit, without)
}

// maxExcluded keeps a command line short.
const maxExcluded = 200

func readDiff(ctx context.Context, repo git.Repo, from, to string, limit int, without []string) (diff string, fits bool, err error) {
	args := append(diffArgs(from, to), "--")
	for _, name := range without[:min(len(without), maxExcluded)] {
		args = append(args, ":(exclude,literal)"+name)
	}
	var data []byte
	repo.Env = []string{"GIT_LITERAL_PATHSPECS=0"}
	err = repo.Read(ctx, func(output io.Reader) (err error) {
		data, err = io.ReadAll(io.LimitReader(output, int64(limit)+1))
		return err
	}, args...)
	if err != nil || len(data) > limit {
		return "", false, err
	}
	return string(data), true, nil
}

// A Hunk is a part of a file that the diff shows, as lines before and after the change.
type Hunk struct{ Old, New Span }

// A Span is the lines from First to Last. It is empty if Last is less.
type Span struct{ First, Last int }

// Holds reports whether all of other lies in s.
func (s Span) Holds(other Span) bool { return s.First <= other.First && other.Last <= s.Last }

var hunkHeader = regexp.MustCompile(`^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@`)

// Hunks returns what the diff shows of one file.
func (c *Change) Hunks(ctx context.Context, file ChangedFile) (hunks []Hunk, err error) {
	err = c.mirror.Read(ctx, func(output io.Reader) error {
		lines := bufio.NewReader(output)
		for continued := false; ; {
			line, unfinished, err := lines.ReadLine()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if m := hunkHeader.FindSubmatch(line); m != nil && !continued {
				hunks = append(hunks, Hunk{span(m[1], m[2]), span(m[3], m[4])})
			}
			continued = unfinished
		}
	}, diffArgs(c.Base, c.Head, "--", file.OldPath, file.Path)...)
	return hunks, err
}

func span(start, length []byte) Span {
	first, _ := strconv.Atoi(string(start))
	lines, err := strconv.Atoi(string(length))
	if err != nil {
		lines = 1 // Git leaves that length out
	}
	return Span{first, first + lines - 1}
}
