package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/git"
)

// loansDir is beside the folder of mirrors, so that deleting that folder harms no running job.
func (m *Mirrors) loansDir() string { return filepath.Clean(m.dir) + "-in-use" }

// sweepLoans deletes, once, what an earlier process has left.
func (m *Mirrors) sweepLoans() {
	m.swept.Do(func() { _ = os.RemoveAll(m.loansDir()) }) // what stays only takes room
}

// lend gives a change a repository of its own, whose objects are hard links to
// the mirror's. The mirror can then be repacked, rebuilt or deleted at any time.
func (m *Mirrors) lend(from *mirror, change *Change) error {
	m.sweepLoans()
	if err := os.MkdirAll(m.loansDir(), 0o700); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(m.loansDir(), "")
	if err != nil {
		return err
	}
	change.mirror, change.lender = git.Repo{GitDir: dir}, from
	err = errors.Join(
		linkObjects(filepath.Join(from.GitDir, "objects"), change.objects()),
		copyIfThere(from.GitDir, dir, "shallow"),
		os.Mkdir(filepath.Join(dir, "refs"), 0o755),
		writeFiles(dir, map[string]string{
			"HEAD":            change.Head + "\n",
			"config":          "[core]\n\tbare = true\n",
			"packed-refs":     strings.TrimPrefix(change.refs+"\n", "\n"),
			"info/attributes": rawAttributes,
		}),
	)
	if err != nil {
		change.Release()
		// The disk is full, or the mirror has just been deleted.
		return job.Retry(job.Outage, fmt.Errorf("link the mirror's objects: %w", err))
	}
	return nil
}

// Release says that the change and its checkouts are no longer used.
func (c *Change) Release() { _ = os.RemoveAll(c.mirror.GitDir) } // the next process sweeps what stays

func linkObjects(from, to string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.Mkdir(filepath.Join(to, name), 0o755)
		case strings.HasPrefix(entry.Name(), "tmp_"), strings.HasPrefix(entry.Name(), "."), strings.HasSuffix(name, ".keep"):
			return nil // of a fetch that is under way, or was killed
		}
		return linkOrCopy(filepath.Join(from, name), filepath.Join(to, name))
	})
}

// linkOrCopy copies where the file system cannot link.
func linkOrCopy(from, to string) error {
	if os.Link(from, to) == nil {
		return nil
	}
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}

// Borrow is Fetch for the time of use.
func (m *Mirrors) Borrow(ctx context.Context, repository request.Repository, token string, thread request.Thread, use func(*Change) error) error {
	change, err := m.Fetch(ctx, repository, token, thread)
	if err != nil {
		return job.Retry(job.Passing, fmt.Errorf("fetch %s: %w", repository.Name, err))
	}
	defer change.Release()
	return change.explain(ctx, use(change))
}

// A Push creates a branch at a staged commit; see [Staged.Push].
type Push func(ctx context.Context, url, token, branch string) error

// Stage makes a patch's commit again, for the time of use. It fetches only if the mirror lacks the pinned commit.
func (m *Mirrors) Stage(ctx context.Context, repository request.Repository, token string, thread request.Thread, patch job.Patch, use func(Push) error) error {
	stage := func(change *Change) error {
		staged, err := change.Stage(ctx, patch)
		if err != nil {
			return job.Retry(job.Passing, err)
		}
		defer staged.Close()
		return use(func(ctx context.Context, url, token, branch string) error {
			err := staged.Push(ctx, url, token, branch)
			if change.Damaged(ctx, err) { // Git could not read what it had to send
				return fmt.Errorf("%w: %w", ErrPushUnsent, err)
			}
			return err
		})
	}
	mirror, change := m.find(repository.ID), &Change{Base: thread.Head, Head: thread.Head}
	if !mirror.has(ctx, thread.Head) || m.lend(mirror, change) != nil {
		return m.Borrow(ctx, repository, token, thread, stage)
	}
	defer change.Release()
	return change.explain(ctx, stage(change))
}

// has reports whether the mirror has a commit with all that it refers to. It can be asked during a fetch.
func (m *mirror) has(ctx context.Context, commit string) bool {
	if !isCommitID(commit) || m.distrusted.Load() {
		return false
	}
	_, err := m.Run(ctx, "rev-list", "--objects", "--quiet", commit, "--not", "--all")
	return err == nil
}
