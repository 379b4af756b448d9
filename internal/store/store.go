// Package store keeps minion's durable state in one Pebble database. It knows
// keys and durability; what the events mean is the engine's business.
//
// Format 1. Numbers in keys are big-endian, so that keys sort by them.
//
//	v                         the format version, in decimal
//	n                         how many events have ever been written (see mark.go)
//	e job:8 seq:4             an event, in the order of the job's life
//	s job:8                   the job's summary, as of its last event
//	o job:8                   present while the job needs attention
//	r identity                the job:8 that answers a request; kept for good
//	l job:8 seq:4             a line of the job's live display
//	k job:8                   a settled job whose events and lines are kept: when it settled, and their size
//	u nanos:8 job:8 call:2    a usage row (see usage.go), by the call's start
//	c name                    a cursor of the intake
//	i source                  a mention that was ignored
//	p kind/name               the overlay: what was added to the configuration at run time
//	m digest                  a policy module that an open job may need
//
// An event and everything that it changes go into one batch, which is synced
// before Append returns. After a crash a batch is there whole or not at all:
// Pebble drops a torn tail of its log, which nobody was told had been written.
package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/cockroachdb/pebble"
	"github.com/cockroachdb/pebble/vfs"
	"github.com/gofrs/flock"
)

// Format is the version of the layout above.
const Format = 1

var formatKey = []byte("v")

// A Store is an open database. It is safe for concurrent use.
type Store struct {
	db   *pebble.DB
	lock *flock.Flock

	appending sync.Mutex
	count     uint64
	mark      vfs.File // nil if it is open only for reading
}

// Open opens the store in the folder dir, creating it if there is none. Only
// one process can have it open, so Open waits for its turn until ctx is done.
func Open(ctx context.Context, dir string) (*Store, error) {
	lock, err := takeTurn(ctx, dir)
	if err != nil {
		return nil, err
	}
	s, err := OpenOn(vfs.Default, dir)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	s.lock = lock
	return s, nil
}

func takeTurn(ctx context.Context, dir string) (*flock.Flock, error) {
	lock := flock.New(dir+".lock", flock.SetPermissions(0o600))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, fmt.Errorf("wait for the store %s: %w", dir, err)
	}
	return lock, nil
}

// OpenOn is Open on any file system, without waiting. tune adapts Pebble to that.
func OpenOn(disk vfs.FS, dir string, tune ...func(*pebble.Options)) (*Store, error) {
	if _, err := disk.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		if _, err = disk.Stat(dir + restoredSuffix); err == nil { // a restore was cut short between its two renames
			err = rename(disk, dir+restoredSuffix, dir)
		} else {
			err = create(disk, dir)
		}
		if err != nil {
			return nil, fmt.Errorf("create the store %s: %w", dir, err)
		}
	}
	// Opening for writing changes files, so the format is read without.
	trial, err := openToRead(disk, dir)
	if err == nil {
		err = errors.Join(trial.checkMark(disk, dir), trial.Close())
	}
	if errors.Is(err, pebble.ErrCorruption) {
		err = fmt.Errorf("%w; it is damaged, so run `minion store restore`", err)
	}
	if err != nil {
		return nil, fmt.Errorf("open the store %s: %w", dir, err)
	}
	tuned := options(disk)
	for _, f := range tune {
		f(tuned)
	}
	db, err := pebble.Open(dir, tuned)
	if err != nil {
		return nil, fmt.Errorf("open the store %s: %w", dir, err)
	}
	s := &Store{db: db}
	if err := s.openMark(disk, dir); err != nil {
		return nil, errors.Join(fmt.Errorf("open the store %s: %w", dir, err), db.Close())
	}
	return s, nil
}

func options(disk vfs.FS) *pebble.Options {
	// The newest format of Pebble 1 is the oldest that Pebble 2 reads.
	return &pebble.Options{
		FS: disk, FormatMajorVersion: pebble.FormatNewest, Logger: logger{},
		// Pebble would retry a failed flush without pause, and for ever.
		EventListener: &pebble.EventListener{BackgroundError: func(err error) { logger{}.Fatalf("%v", err) }},
	}
}

// create builds the store under another name, so that a crash cannot leave
// one that is half made.
func create(disk vfs.FS, dir string) error {
	stage := dir + ".new"
	if err := errors.Join(disk.RemoveAll(stage), disk.MkdirAll(stage, 0o700)); err != nil {
		return err
	}
	db, err := pebble.Open(stage, options(disk))
	if err != nil {
		return err
	}
	if err := errors.Join(db.Set(formatKey, []byte(strconv.Itoa(Format)), pebble.Sync), db.Close()); err != nil {
		return err
	}
	return rename(disk, stage, dir)
}

// rename is durable once it returns.
func rename(disk vfs.FS, from, to string) error {
	if err := disk.Rename(from, to); err != nil {
		return err
	}
	parent, err := disk.OpenDir(filepath.Dir(to))
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}

// openToRead changes nothing, and refuses a format that is not known.
func openToRead(disk vfs.FS, dir string) (*Store, error) {
	readOnly := options(disk)
	readOnly.ReadOnly = true
	db, err := pebble.Open(dir, readOnly)
	if err != nil {
		return nil, err
	}
	s := &Store{db: db}
	stored, err := s.get(formatKey)
	if err == nil && stored == nil {
		err = errors.New("it is not a minion store; choose another state_dir")
	} else if err == nil {
		err = readable(string(stored))
	}
	if err != nil {
		_ = db.Close() // it would only say the same
		return nil, err
	}
	return s, nil
}

func readable(format string) error {
	if format != strconv.Itoa(Format) {
		return fmt.Errorf("it has format %.20s and this version reads format %d; use the newer minion that wrote it", format, Format)
	}
	return nil
}

// Close releases the store.
func (s *Store) Close() error {
	err := s.db.Close()
	if s.mark != nil {
		err = errors.Join(err, s.mark.Close())
	}
	if s.lock != nil {
		err = errors.Join(err, s.lock.Close())
	}
	return err
}

// get returns nil for a key that is absent.
func (s *Store) get(key []byte) ([]byte, error) {
	value, closer, err := s.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return append([]byte{}, value...), closer.Close()
}

type direction bool

const (
	forward  direction = false
	backward direction = true
)

// errEnough ends a scan early.
var errEnough = errors.New("enough")

// scan visits the keys from lower up to the end of prefix. The slices are
// valid only during the visit.
func (s *Store) scan(prefix, lower []byte, d direction, visit func(key, value []byte) error) error {
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: after(prefix)})
	if err != nil {
		return err
	}
	first, next := it.First, it.Next
	if d == backward {
		first, next = it.Last, it.Prev
	}
	for ok := first(); ok && err == nil; ok = next() {
		err = visit(it.Key(), it.Value())
	}
	if errors.Is(err, errEnough) {
		err = nil
	}
	return errors.Join(err, it.Close())
}

// after is the first key that no longer starts with prefix, whose first byte is a letter.
func after(prefix []byte) []byte {
	end := append([]byte{}, prefix...)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}

type logger struct{}

func (logger) Infof(string, ...any) {}

// Fatalf must not return: Pebble would report the failed write as a success.
func (logger) Fatalf(format string, args ...any) {
	slog.Error("the store cannot be written, so minion stops; check its disk and start again", "cause", fmt.Sprintf(format, args...))
	os.Exit(1)
}
