// Package source keeps one bare mirror for each repository, and makes each
// job's checkout from it. Git runs here only in mirrors, and in a checkout
// that no sandbox has seen yet.
package source

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/git"
)

// Limits bound the source that a job takes.
type Limits struct {
	Files        int
	TreeBytes    int64
	HistoryBytes int64
}

// DefaultLimits are above what the largest well-known repositories need.
var DefaultLimits = Limits{Files: 200_000, TreeBytes: 2 << 30, HistoryBytes: 4 << 30}

// Mirrors is the folder of mirrors. Only one process may use it.
type Mirrors struct {
	dir    string
	limits Limits

	mu      sync.Mutex
	mirrors map[int64]*mirror
}

type mirror struct {
	git.Repo
	turn  chan struct{} // held while refs are changed or read
	ready bool
	// users counts the changes that borrow its objects. A mirror that is
	// overgrown is deleted when there are none, so that one huge pull request,
	// or what force-pushes have left, does not count against later jobs.
	users     int
	overgrown bool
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
func (m *Mirrors) take(ctx context.Context, id int64) (*mirror, error) {
	m.mu.Lock()
	found := m.mirrors[id]
	if found == nil {
		found = &mirror{Repo: git.Repo{GitDir: MirrorDir(m.dir, id)}, turn: make(chan struct{}, 1)}
		m.mirrors[id] = found
	}
	m.mu.Unlock()
	select {
	case found.turn <- struct{}{}:
		return found, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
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
	mirror, err := m.take(ctx, repository.ID)
	if err != nil {
		return nil, err
	}
	defer func() { <-mirror.turn }()
	_, absent := os.Stat(mirror.GitDir)
	change, err := m.update(ctx, mirror, repository, token, pull)
	if err == nil {
		mirror.lend(change)
		return change, nil
	}
	if mirror.overgrown && absent == nil {
		err = &job.Fault{Class: job.Passing, Err: fmt.Errorf("the mirror is to be fetched afresh: %w", err)}
	}
	mirror.trim()
	return nil, err
}

func (m *mirror) lend(change *Change) {
	m.users++
	change.release = func() {
		m.turn <- struct{}{}
		m.users--
		m.trim()
		<-m.turn
	}
}

// use opens the mirror if need be, and notes that it is wanted.
func (m *mirror) use(ctx context.Context) error {
	if !m.ready {
		if err := m.open(ctx); err != nil {
			return fmt.Errorf("open the mirror: %w", err)
		}
		m.ready = true
	}
	return writeFiles(m.GitDir, map[string]string{usedFile: ""})
}

// Borrow is Fetch for the time of use.
func (m *Mirrors) Borrow(ctx context.Context, repository request.Repository, token string, thread request.Thread, use func(*Change) error) error {
	change, err := m.Fetch(ctx, repository, token, thread)
	if err != nil {
		return job.Retry(job.Passing, fmt.Errorf("fetch %s: %w", repository.Name, err))
	}
	defer change.Release()
	return use(change)
}

// A Push creates a branch at a staged commit; see [Staged.Push].
type Push func(ctx context.Context, url, token, branch string) error

// Stage makes a patch's commit again, for the time of use.
func (m *Mirrors) Stage(ctx context.Context, repository request.Repository, token string, thread request.Thread, patch job.Patch, use func(Push) error) error {
	return m.Borrow(ctx, repository, token, thread, func(change *Change) error {
		staged, err := change.Stage(ctx, patch)
		if err != nil {
			return job.Retry(job.Passing, err)
		}
		defer staged.Close()
		return use(staged.Push)
	})
}

func (m *mirror) trim() {
	if m.overgrown && m.users == 0 && os.RemoveAll(m.GitDir) == nil {
		m.overgrown, m.ready = false, false
	}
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

func (m *Mirrors) update(ctx context.Context, mirror *mirror, repository request.Repository, token string, pull request.Thread) (_ *Change, err error) {
	defer func() {
		if tooLarge := m.limits.checkHistory(mirror.size()); tooLarge != nil {
			mirror.overgrown, err = true, tooLarge
		}
	}()
	if err := mirror.use(ctx); err != nil {
		return nil, err
	}
	remote := remote{mirror.Repo, repository.CloneURL, token}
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
	change := &Change{Head: pull.Head, mirror: mirror.Repo}
	if change.refs, err = mirror.Run(ctx, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags"); err != nil {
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
