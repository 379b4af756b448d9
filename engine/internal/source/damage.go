package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/git"
)

// unreadable matches what Git says of an object that it cannot read, here or at the other end.
var unreadable = regexp.MustCompile(`corrupt|is empty|unable to read|bad (tree )?object|pack-objects died|packfile`)

// isDamaged reports whether Git failed, and a repository turns out to be
// damaged. That reads all of it, and so is not tried for the network's failures.
func isDamaged(ctx context.Context, repo git.Repo, head string, err error) bool {
	failure, ok := errors.AsType[*git.Error](err)
	if !ok || (unreachable.MatchString(failure.Said) && !unreadable.MatchString(failure.Said)) {
		return false
	}
	// This is not fsck, which also objects to the odd commits that old histories have.
	walk := []string{"rev-list", "--objects", "--quiet", "--all"}
	if _, absent := repo.Run(ctx, "cat-file", "-e", head); absent == nil {
		walk = append(walk, head)
	}
	_, walkErr := repo.Run(ctx, walk...)
	types, listErr := repo.Run(ctx, "cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objecttype)")
	return gaveUp(walkErr) || gaveUp(listErr) || strings.Contains(types, "missing") ||
		gaveUp(repo.Pipe(ctx, nil, io.Discard, "cat-file", "--batch-all-objects", "--unordered", "--batch"))
}

// gaveUp reports whether Git ran and failed by itself, as opposed to being killed or not starting.
func gaveUp(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.Exited()
}

// Damaged reports whether err comes from damage to the change's objects. If so, their mirror is rebuilt at its next use.
func (c *Change) Damaged(ctx context.Context, err error) bool {
	damaged := isDamaged(ctx, c.mirror, c.Head, err)
	if damaged {
		c.lender.distrusted.Store(true)
	}
	return damaged
}

// explain makes an outage of an error that comes from damage, so that it costs the job no attempt.
func (c *Change) explain(ctx context.Context, err error) error {
	if fault, classed := errors.AsType[*job.Fault](err); (classed && fault.Class != job.Passing) || !c.Damaged(ctx, err) {
		return err
	}
	return &job.Fault{Class: job.Outage, Err: fmt.Errorf("the mirror is damaged, and is fetched again: %w", err)}
}

// mend replaces the objects of a change that nothing is reading with those of a new fetch.
func (c *Change) mend(ctx context.Context) error {
	fresh, err := c.refetch(ctx)
	if err != nil {
		return err
	}
	defer fresh.Release()
	return errors.Join(os.Rename(c.objects(), filepath.Join(fresh.mirror.GitDir, "damaged")), os.Rename(fresh.objects(), c.objects()))
}

// Distrust has a mirror that may be damaged deleted: now, or else before its next use.
func (m *Mirrors) Distrust(id int64) {
	mirror := m.find(id)
	mirror.distrusted.Store(true)
	if mirror.tryLock() {
		defer mirror.unlock()
		_ = mirror.discard() // its next use tries again
	}
}

// update runs an operation that fills a locked mirror. If that fails for damage, it is run again on an empty one.
func (m *mirror) update(ctx context.Context, head string, fill func() error) error {
	try := func() error {
		if err := m.use(ctx); err != nil {
			return err
		}
		return fill()
	}
	err := try()
	if isDamaged(ctx, m.Repo, head, err) {
		m.distrusted.Store(true)
		return try()
	}
	return err
}
