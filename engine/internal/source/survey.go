package source

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/git"
)

// survey checks the limits before anything is written out. A few small objects
// can describe a tree of billions of files, so it counts as Git lists.
func (c *Change) survey(ctx context.Context, limits Limits) error {
	head, base := tally{limits: limits, sizes: map[string]int64{}, isFolder: map[string]bool{}, isSpecial: map[string]bool{}}, tally{limits: limits}
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return head.count(ctx, c.mirror, c.Head) })
	both.Go(func() error { return base.count(ctx, c.mirror, c.Base) })
	err := both.Wait()
	c.Submodules, c.sizes, c.folders, c.special = head.submodules, head.sizes, head.isFolder, head.isSpecial
	return err
}

// A tally sums up one tree.
type tally struct {
	limits         Limits
	sizes          map[string]int64 // nil for a tree that is not checked out
	isFolder       map[string]bool
	isSpecial      map[string]bool
	files, folders int
	bytes          int64
	submodules     int
}

func (t *tally) count(ctx context.Context, repo git.Repo, commit string) error {
	return repo.Read(ctx, func(listing io.Reader) error {
		entries := bufio.NewScanner(listing)
		entries.Split(splitAtNUL)
		for entries.Scan() {
			if err := t.add(entries.Text()); err != nil {
				return err
			}
		}
		return entries.Err()
	}, "ls-tree", "-r", "-t", "-l", "-z", commit)
}

// add takes an entry of the form "mode type id size\tpath".
func (t *tally) add(entry string) error {
	about, name, _ := strings.Cut(entry, "\t")
	fields := strings.Fields(about)
	if len(fields) != 4 {
		return io.ErrUnexpectedEOF
	}
	size, _ := strconv.ParseInt(fields[3], 10, 64)
	t.bytes += size
	switch fields[1] {
	case "tree":
		t.folders++
	case "commit":
		t.submodules++
		fallthrough
	default:
		t.files++
	}
	_, seen := t.sizes[name]
	switch {
	case max(t.files, t.folders) > t.limits.Files:
		return job.Refuse(job.SourceTooLarge, "it has over %d files or folders", t.limits.Files)
	case t.bytes > t.limits.TreeBytes:
		return job.Refuse(job.SourceTooLarge, "its files take over %d MiB", t.limits.TreeBytes>>20)
	case t.sizes == nil:
		return nil
	case seen || len(name) > 3000 || len(path.Base(name)) > 255:
		return job.Refuse(job.SourceUnusable, "it has a path that is too long or is there twice")
	}
	if t.sizes[name] = size; fields[1] == "tree" {
		t.isFolder[name] = true
	} else if fields[0] == git.Link || fields[0] == git.Submodule {
		t.isSpecial[name] = true
	}
	return nil
}

func splitAtNUL(data []byte, _ bool) (int, []byte, error) {
	if end := bytes.IndexByte(data, 0); end >= 0 {
		return end + 1, data[:end], nil
	}
	return 0, nil, nil
}
