package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/minion-appliance/minion/engine/internal/control"
	"github.com/minion-appliance/minion/engine/internal/intake"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/roster"
	"github.com/minion-appliance/minion/internal/store"
)

// A Census says what a store or a backup holds.
type Census = journal.Census

// A Restoration says what Restore did.
type Restoration struct {
	Census
	// Held is how many jobs now wait for approval.
	Held       int       `json:"held"`
	BackedUpAt time.Time `json:"backed_up_at"`
	// Replaced is where the old store was moved, if there was one.
	Replaced string `json:"replaced,omitempty"`
}

// Backup writes the store, as it is at one moment, whether or not a service runs.
func (e *Engine) Backup(ctx context.Context, w io.Writer) error {
	err := control.Backup(ctx, e.config.StateDir, e.config.StoreDir(), w)
	if errors.Is(err, control.ErrNoStore) {
		return setup(fmt.Errorf("there is no store in %s; it is made by the first `minion serve` or `once`", e.config.StateDir))
	}
	return err
}

// VerifyStore reads all of the store and checks that it agrees with itself. It
// works on a copy in the temp folder, so a service can run meanwhile.
func (e *Engine) VerifyStore(ctx context.Context) (Census, error) {
	file, err := os.CreateTemp("", "minion-verify-")
	if err != nil {
		return Census{}, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := e.Backup(ctx, file); errors.Is(err, ErrSetup) {
		return Census{}, err
	} else if err != nil {
		return Census{}, fmt.Errorf("the store cannot be read to its end (docs/store.md says how to restore it): %w", err)
	}
	return VerifyBackup(io.NewSectionReader(file, 0, math.MaxInt64))
}

// VerifyBackup is [Engine.VerifyStore] for a backup.
func VerifyBackup(backup io.Reader) (Census, error) {
	dir, err := os.MkdirTemp("", "minion-verify-")
	if err != nil {
		return Census{}, err
	}
	defer os.RemoveAll(dir)
	s, _, err := store.Unpack(backup, filepath.Join(dir, "store"))
	if err != nil {
		return Census{}, err
	}
	defer s.Close()
	return verify(s)
}

func verify(s *store.Store) (Census, error) {
	census, err := journal.Verify(s)
	if err != nil {
		err = fmt.Errorf("%w; restore an earlier backup", err)
	}
	return census, err
}

// Restore puts a backup in the store's place, once it has been verified, and
// holds every job that was open in it. No service may be running.
func (e *Engine) Restore(ctx context.Context, backup io.Reader) (r Restoration, err error) {
	err = control.AsOwner(e.config.StateDir, func() error {
		lock, err := e.takeStateDir()
		if err != nil {
			return err
		}
		defer lock.Close()
		r.Replaced, err = store.Restore(ctx, backup, e.config.StoreDir(), func(s, replaced *store.Store, taken time.Time) (err error) {
			if r.Census, err = verify(s); err != nil {
				return err
			}
			if r.BackedUpAt = taken; replaced != nil {
				if err := errors.Join(roster.CarryOver(replaced, s), intake.CarryOver(replaced, s)); err != nil {
					e.log.Warn("repositories that were added after the backup may be missing", "cause", err)
				}
			}
			r.Held, err = journal.HoldAll(s, taken)
			return err
		})
		return err
	})
	return r, err
}
