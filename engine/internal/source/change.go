package source

import (
	"context"
	"io"
	"path/filepath"
	"strings"

	"github.com/minion-appliance/minion/internal/git"
)

// A Change is the difference between two commits of a mirror.
type Change struct {
	Base, Head string // Base is the merge base
	Submodules int    // in Head; they are not fetched

	mirror  git.Repo // its own loan of the mirror
	refs    string   // the branches and tags when it was fetched
	folders map[string]bool
	sizes   map[string]int64 // of the files in Head
	special map[string]bool  // its links and submodules
	lender  *mirror
	refetch func(context.Context) (*Change, error) // nil on a worker
}

func (c *Change) objects() string { return filepath.Join(c.mirror.GitDir, "objects") }

func diffArgs(from, to string, more ...string) []string {
	return append([]string{"diff", "--no-ext-diff", "--no-textconv", "--find-renames", "--unified=3", from, to}, more...)
}

// Has reports whether the head has a file or folder at a path.
func (c *Change) Has(path string) bool {
	_, found := c.sizes[path]
	return found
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

// maxExcludedBytes keeps a command line well within what a system takes.
const maxExcludedBytes = 256 << 10

func readDiff(ctx context.Context, repo git.Repo, from, to string, limit int, without []string) (diff string, fits bool, err error) {
	args, room := append(diffArgs(from, to), "--"), maxExcludedBytes
	for _, name := range without {
		pathspec := ":(exclude,literal)" + name
		if room -= len(pathspec); room >= 0 {
			args = append(args, pathspec)
		}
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
