//go:build linux

package pool

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/internal/expect"
)

// checkingOut is an executor that only makes a checkout. It tells where the objects of each one are.
type checkingOut struct {
	executor.Workspace
	t       *testing.T
	objects chan string
}

func (c checkingOut) Open(ctx context.Context, change *source.Change, _ bool) (executor.Workspace, error) {
	mounts, err := change.Checkout(ctx, filepath.Join(c.t.TempDir(), "checkout"), nil)
	if err != nil {
		return nil, err
	}
	c.objects <- mounts[len(mounts)-1].Host
	return c, nil
}

func (checkingOut) Close() error { return nil }

func TestWorkerWithATruncatedPackStillOpensTheJob(t *testing.T) {
	t.Parallel()
	s, local := newStage(t, 60, twoWorkers), checkingOut{t: t, objects: make(chan string, 2)}
	s.startWorker(s.token("a"), local)
	for range 2 {
		j := s.job(1, "review")
		workspace, err := s.place(j).Open(t.Context(), s.change(), false)
		expect.NoError(t, err)
		packs, _ := filepath.Glob(filepath.Join(<-local.objects, "pack", "*.pack"))
		expect.Equal(t, "packs", len(packs), 1)
		expect.NoError(t, errors.Join(os.Chmod(packs[0], 0o644), os.Truncate(packs[0], 40), workspace.Close()))
		s.Release(j.ID)
	}
}
