// Package source keeps one bare mirror for each repository, and makes each
// job's checkout from it. Git runs here only in mirrors, and in a checkout
// that no sandbox has seen yet.
package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/git"
)

// Limits bound the source that a job takes.
type Limits struct {
	Files        int
	TreeBytes    int64
	HistoryBytes int64
	// Stall is how long a fetch may receive nothing.
	Stall time.Duration
}

// DefaultLimits are above what the largest well-known repositories need.
var DefaultLimits = Limits{Files: 200_000, TreeBytes: 2 << 30, HistoryBytes: 4 << 30, Stall: time.Minute}

// Mirrors is the folder of mirrors. Only one process may use it.
type Mirrors struct {
	dir    string
	limits Limits
	swept  sync.Once

	mu      sync.Mutex
	mirrors map[int64]*mirror
}

// A mirror is a cache. Jobs do not read it, but loans of its objects; see [Mirrors.lend].
type mirror struct {
	git.Repo
	turn     chan struct{}             // held while the mirror is changed
	lockedAt atomic.Pointer[time.Time] // nil while turn is free
	ready    bool
	// distrusted has the mirror deleted before its next use.
	distrusted atomic.Bool
}

// NewMirrors uses dir, which is created when it is needed.
func NewMirrors(dir string, limits Limits) *Mirrors {
	return &Mirrors{dir: dir, limits: limits, mirrors: map[int64]*mirror{}}
}

// MirrorDir is where a folder of mirrors has a repository's.
func MirrorDir(dir string, id int64) string {
	return filepath.Join(dir, strconv.FormatInt(id, 10)+".git")
}

// A mirror belongs to a numeric ID: a checkout sees all of its objects, so it
// must never serve another repository that takes over the name.
func (m *Mirrors) find(id int64) *mirror {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.mirrors[id] == nil {
		m.mirrors[id] = &mirror{Repo: git.Repo{GitDir: MirrorDir(m.dir, id)}, turn: make(chan struct{}, 1)}
	}
	return m.mirrors[id]
}

// patience is how long a fetch may keep other jobs waiting in their slots.
const patience = 5 * time.Second

// Busy reports whether a repository's mirror is in a long fetch, so that a job for it would only wait.
func (m *Mirrors) Busy(id int64) bool {
	since := m.find(id).lockedAt.Load()
	return since != nil && time.Since(*since) > patience
}

// lock waits for the mirror, unless giveUp says otherwise meanwhile.
func (m *mirror) lock(ctx context.Context, giveUp func() bool) error {
	for !giveUp() {
		select {
		case m.turn <- struct{}{}:
			m.lockedAt.Store(new(time.Now()))
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(patience / 10):
		}
	}
	return job.Retry(job.Outage, errors.New("another job is fetching the repository"))
}

func (m *mirror) tryLock() bool {
	select {
	case m.turn <- struct{}{}:
		m.lockedAt.Store(new(time.Now()))
		return true
	default:
		return false
	}
}

func (m *mirror) unlock() {
	m.lockedAt.Store(nil)
	<-m.turn
}

// open creates the mirror, or clears the locks that a crash left in it.
func (m *mirror) open(ctx context.Context) error {
	if err := os.MkdirAll(filepath.Dir(m.GitDir), 0o700); err != nil {
		return err
	}
	if err := filepath.WalkDir(m.GitDir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return nil // there is no mirror yet, or Git will say what is wrong
		case path == filepath.Join(m.GitDir, "objects"):
			return fs.SkipDir
		case strings.HasSuffix(entry.Name(), ".lock"):
			return os.Remove(path)
		}
		return nil
	}); err != nil {
		return err
	}
	if _, err := git.Init(ctx, m.GitDir); err != nil {
		return err
	}
	return writeFiles(m.GitDir, map[string]string{"info/attributes": rawAttributes})
}

// Fetch brings a repository's mirror up to date and returns the change that a
// pull request made at its pinned head; for an issue, none at its pinned commit.
// The caller must release it.
func (m *Mirrors) Fetch(ctx context.Context, repository request.Repository, token string, pull request.Thread) (*Change, error) {
	if !isCommitID(pull.Head) {
		return nil, job.Refuse(job.SourceUnusable, "GitHub names no commit to work on")
	}
	if err := m.limits.checkHistory(repository.Size); err != nil {
		return nil, err
	}
	mirror := m.find(repository.ID)
	if err := mirror.lock(ctx, func() bool { return m.Busy(repository.ID) }); err != nil {
		return nil, err
	}
	defer mirror.unlock()
	_, absent := os.Stat(mirror.GitDir)
	var change *Change
	err := mirror.update(ctx, pull.Head, func() (err error) {
		change, err = m.fetchChange(ctx, remote{mirror.Repo, repository.CloneURL, token, m.limits.Stall}, pull)
		return err
	})
	// One huge pull request, or what force-pushes have left, must not count against later jobs.
	if tooLarge := m.limits.checkHistory(mirror.size()); tooLarge != nil {
		_ = mirror.discard() // its next use tries again
		if absent == nil {
			return nil, &job.Fault{Class: job.Passing, Err: fmt.Errorf("the mirror is to be fetched afresh: %w", tooLarge)}
		}
		return nil, tooLarge
	}
	if err == nil {
		err = m.lend(mirror, change)
	}
	if err != nil {
		return nil, err
	}
	change.refetch = func(ctx context.Context) (*Change, error) { return m.Fetch(ctx, repository, token, pull) }
	return change, nil
}

// use opens the mirror if need be, and notes that it is wanted.
func (m *mirror) use(ctx context.Context) error {
	if _, absent := os.Stat(filepath.Join(m.GitDir, "HEAD")); absent != nil || m.distrusted.Load() {
		if err := m.discard(); err != nil {
			return fmt.Errorf("delete the mirror: %w", err)
		}
	}
	if !m.ready {
		if err := m.open(ctx); err != nil {
			return fmt.Errorf("open the mirror: %w", err)
		}
		m.ready = true
	}
	return writeFiles(m.GitDir, map[string]string{usedFile: ""})
}

// discard deletes a locked mirror. What it cannot delete stays distrusted.
func (m *mirror) discard() error {
	m.ready = false
	err := os.RemoveAll(m.GitDir)
	m.distrusted.Store(err != nil)
	return err
}

// size counts what killed fetches have left, too.
func (m *mirror) size() (bytes int64) {
	_ = filepath.WalkDir(filepath.Join(m.GitDir, "objects"), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil && !entry.IsDir() {
				bytes += info.Size()
			}
		}
		return nil // a file that has gone takes no room
	})
	return bytes
}

func (m *Mirrors) fetchChange(ctx context.Context, remote remote, pull request.Thread) (_ *Change, err error) {
	refspecs := []string{"--prune", "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"}
	if pull.Kind != request.Issue {
		// The star keeps a pull ref that GitHub has yet to make from failing the fetch.
		refspecs = append(refspecs, fmt.Sprintf("+refs/pull/%d/head*:refs/pull/%[1]d/head*", pull.Number))
	}
	if err := remote.fetch(ctx, refspecs...); err != nil {
		return nil, err
	}
	// The ref may lag, or a force-push may have moved it on.
	if err := remote.need(ctx, pull.Head); err != nil {
		return nil, fmt.Errorf("fetch the pinned head: %w", err)
	}
	change := &Change{Head: pull.Head, mirror: remote.Repo}
	if change.refs, err = remote.Run(ctx, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags"); err != nil {
		return nil, err
	}
	if change.Base = pull.Head; pull.Kind != request.Issue {
		change.refs += "\n" + pull.Head + " refs/remotes/minion/pr-head"
		if change.Base, err = remote.mergeBase(ctx, pull); err != nil {
			return nil, err
		}
	}
	if isCommitID(pull.Reviewed) && remote.need(ctx, pull.Reviewed) == nil { // otherwise all of it is reviewed again
		change.refs += "\n" + pull.Reviewed + " " + ReviewedRef
	}
	return change, change.survey(ctx, m.limits)
}

var isCommitID = regexp.MustCompile(`^[0-9a-f]{40}$`).MatchString

func (l Limits) checkHistory(bytes int64) error {
	if bytes > l.HistoryBytes {
		return job.Refuse(job.SourceTooLarge, "its history is over %d MiB", l.HistoryBytes>>20)
	}
	return nil
}

func writeFiles(dir string, files map[string]string) error {
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}
