// Package local runs the jobs of the command line. They take the service's road,
// but begin in a repository of the user's and end in a branch there, or in print.
//
// Only one process can open a store. So each run takes the first slot that is
// free: a folder with a store and mirrors of its own. The slot's letter starts the IDs of its jobs.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/control"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/pool"
	"github.com/minion-appliance/minion/engine/internal/service"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/internal/store"
)

const letters = "abcdefghijklmnopqrstuvwxyz"

func root() (string, error) {
	state, err := config.UserStateDir()
	return filepath.Join(state, "runs"), err
}

// Slots lists the letters of those that have been used.
func Slots() (used []string) {
	for letter := range strings.SplitSeq(letters, "") {
		if dir, _, ok := Locate(letter); ok {
			if _, err := os.Stat(filepath.Join(dir, "store")); err == nil {
				used = append(used, letter)
			}
		}
	}
	return used
}

// Locate splits an ID into its slot's folder and the rest, if it is a local one.
func Locate(id string) (dir, rest string, ok bool) {
	runs, err := root()
	if err != nil || id == "" || !strings.Contains(letters, id[:1]) {
		return "", id, false
	}
	return filepath.Join(runs, id[:1]), id[1:], true
}

// A Slot is one that this process has taken.
type Slot struct {
	Letter  string
	Config  *config.Config
	Store   *store.Store
	Journal *journal.Journal
	Mirrors *source.Mirrors

	lock        *flock.Flock
	stopControl func()
}

// Take returns the first free slot, and clears it of what a killed run has left.
func Take(ctx context.Context, c *config.Config) (*Slot, error) {
	runs, err := root()
	if err == nil {
		err = os.MkdirAll(runs, 0o700)
	}
	for i := 0; i < len(letters) && err == nil; i++ {
		s := &Slot{Letter: letters[i : i+1], stopControl: func() {}}
		s.Config, s.lock = c.In(filepath.Join(runs, s.Letter)), flock.New(filepath.Join(runs, s.Letter+".lock"), flock.SetPermissions(0o600))
		var taken bool
		if taken, err = s.lock.TryLock(); taken {
			if err := s.open(ctx); err != nil {
				return nil, errors.Join(err, s.lock.Close())
			}
			return s, nil
		}
	}
	return nil, cmp.Or(err, fmt.Errorf("%d local runs are under way, which is the most; wait for one", len(letters)))
}

func (s *Slot) open(ctx context.Context) (err error) {
	c := s.Config
	if err := os.MkdirAll(c.RecordsDir(), 0o700); err != nil {
		return err
	}
	if s.Store, err = store.Open(ctx, c.StoreDir()); err != nil {
		return err
	}
	if s.Journal, err = journal.Load(s.Store, slog.New(slog.DiscardHandler)); err == nil {
		err = s.Journal.EndOrphans()
	}
	if err == nil {
		desk := control.Desk{Journal: s.Journal, Store: s.Store, Workers: func() []pool.Status { return nil }}
		s.stopControl, err = control.Serve(c.RecordsDir(), desk, func(error) {}) // the run ends by itself, and has its terminal
	}
	if err != nil {
		return errors.Join(err, s.Store.Close())
	}
	s.Mirrors = source.NewMirrors(c.MirrorsDir(), source.DefaultLimits)
	_ = executor.Sweep(c.WorkDir) // the next run tries again
	return nil
}

// ViewDir is where a run shows the user's repository to its mirror.
func (s *Slot) ViewDir() string { return filepath.Join(s.Config.RecordsDir(), "view.git") }

// Close does the slot's upkeep, and frees it.
func (s *Slot) Close(ctx context.Context) error {
	// No run depends on these, and the next one tries again.
	_, _ = service.ForgetOldRecords(ctx, s.Config, s.Store, s.Journal)
	_ = errors.Join(s.Mirrors.Tend(ctx, func(int64) bool { return true }), os.RemoveAll(s.ViewDir()))
	s.stopControl()
	return errors.Join(s.Store.Close(), s.lock.Close())
}
