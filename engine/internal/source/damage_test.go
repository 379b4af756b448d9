//go:build unix

package source

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
)

func (o *origin) repository() request.Repository {
	return request.Repository{ID: 1, Name: "acme/widgets", CloneURL: o.GitDir}
}

func issueAt(head string) request.Thread { return request.Thread{Kind: request.Issue, Head: head} }

func (o *origin) checkOut(c *Change) error {
	_, err := c.Checkout(o.t.Context(), filepath.Join(o.t.TempDir(), "checkout"), nil)
	return err
}

// withoutAttempt runs a step as the scheduler does, and fails unless it succeeds after one outage at most.
func withoutAttempt(t *testing.T, step func() error) {
	t.Helper()
	err := step()
	if fault, ok := errors.AsType[*job.Fault](err); errors.Is(err, ErrPushUnsent) || (ok && fault.Class == job.Outage) {
		err = step()
	}
	expect.NoError(t, err)
}

// pushFix stages a fix on the base, and pushes it to a fork that has nothing yet.
func (o *origin) pushFix(repository request.Repository) error {
	fork, err := git.Init(o.t.Context(), filepath.Join(o.t.TempDir(), "fork.git"))
	expect.NoError(o.t, err)
	patch := job.Patch{Author: "a <a@example.com>", At: time.Now(), Message: "Fix", Files: []job.File{{Path: []byte("new"), Mode: git.Regular}}}
	return o.mirrors.Stage(o.t.Context(), repository, "", issueAt(o.base), patch, func(push Push) error {
		return push(o.t.Context(), fork.GitDir, "", "fix")
	})
}

func truncate(t *testing.T, path string, size int64) {
	expect.NoError(t, errors.Join(os.Chmod(path, 0o644), os.Truncate(path, size)))
}

func (o *origin) damages() map[string]func(*testing.T, string) {
	object := func(revision string, size int64) func(*testing.T, string) {
		id := o.plumb("", "rev-parse", revision)
		return func(t *testing.T, dir string) { truncate(t, filepath.Join(dir, "objects", id[:2], id[2:]), size) }
	}
	return map[string]func(*testing.T, string){
		"a truncated file": object("main:kept", 20), "an empty tree": object("main^{tree}", 0), "a truncated commit": object("main", 30),
		"an empty ref":  func(t *testing.T, dir string) { truncate(t, filepath.Join(dir, "refs/heads/main"), 0) },
		"an empty HEAD": func(t *testing.T, dir string) { truncate(t, filepath.Join(dir, "HEAD"), 0) },
		"deleted":       func(t *testing.T, dir string) { expect.NoError(t, os.RemoveAll(filepath.Dir(dir))) },
	}
}

func TestDamagedMirrorIsRebuilt(t *testing.T) {
	o := newOrigin(t, DefaultLimits)
	borrow := func(use func(*Change) error) error {
		return o.mirrors.Borrow(t.Context(), o.repository(), "", issueAt(o.base), use)
	}
	pack := func(c *Change) error { // a worker asks again after a cut
		if c.Pack(t.Context(), nil, io.Discard) == nil {
			return nil
		}
		return job.Retry(job.Final, c.Pack(t.Context(), nil, io.Discard))
	}
	for name, damage := range o.damages() {
		for kind, step := range map[string]func() error{
			"a job":             func() error { return job.Retry(job.Passing, borrow(o.checkOut)) },
			"a job on a worker": func() error { return borrow(pack) },
			"a push":            func() error { return o.pushFix(o.repository()) },
		} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				o.mirrors = NewMirrors(filepath.Join(t.TempDir(), "mirrors"), DefaultLimits)
				expect.NoError(t, borrow(func(*Change) error { return nil }))
				damage(t, MirrorDir(o.mirrors.dir, 1))
				withoutAttempt(t, step)
			})
		}
	}
}

func TestRunningJobOutlivesItsMirror(t *testing.T) {
	o := newOrigin(t, DefaultLimits)
	running, err := o.fetch(o.commit("refs/heads/topic", o.base, git.Text("new", "x")))
	expect.NoError(t, err)
	expect.NoError(t, os.RemoveAll(o.mirrors.dir))
	expect.NoError(t, o.checkOut(running))

	running.Release()
	_, err = os.Stat(running.objects())
	expect.Equal(t, "its objects go with it", errors.Is(err, fs.ErrNotExist), true)
}

func TestDamagedMirrorOfAWorkerIsRebuilt(t *testing.T) {
	o := newOrigin(t, DefaultLimits)
	receive := func(worker *Mirrors, change *Change) error {
		received, err := worker.Receive(t.Context(), 1, change.Snapshot(), func(haves []string, read func(io.Reader) error) error {
			var pack strings.Builder
			expect.NoError(t, change.Pack(t.Context(), haves, &pack))
			return read(strings.NewReader(pack.String()))
		})
		if err != nil {
			return err
		}
		defer received.Release()
		return o.checkOut(received)
	}
	first, err := o.fetch(o.base)
	expect.NoError(t, err)
	second, err := o.fetch(o.commit("refs/heads/topic", o.base, git.Text("new", "x")))
	expect.NoError(t, err)
	for _, name := range []string{"an empty HEAD", "deleted"} {
		worker := NewMirrors(filepath.Join(t.TempDir(), "mirrors"), DefaultLimits)
		expect.NoError(t, receive(worker, first))
		o.damages()[name](t, MirrorDir(worker.dir, 1))
		expect.NoError(t, receive(worker, second))
	}
}

// A stallingServer serves an origin over HTTP. While stall is set, it stops halfway through each pack.
type stallingServer struct {
	repository request.Repository
	stall      atomic.Bool
	stalled    chan struct{}
}

func (o *origin) serve() *stallingServer {
	program, err := exec.LookPath("git")
	expect.NoError(o.t, err)
	backend := &cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + o.GitDir, "GIT_HTTP_EXPORT_ALL=1"}}
	s := &stallingServer{repository: o.repository(), stalled: make(chan struct{}, 10)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !s.stall.Load() || r.Method != http.MethodPost {
			backend.ServeHTTP(w, r)
			return
		}
		whole := httptest.NewRecorder()
		backend.ServeHTTP(whole, r)
		body := whole.Body.String()
		w.Header().Set("Content-Type", whole.Header().Get("Content-Type"))
		if !strings.Contains(body, "packfile\n") {
			_, _ = io.WriteString(w, body)
			return
		}
		_, _ = io.WriteString(w, body[:len(body)/2])
		_ = http.NewResponseController(w).Flush()
		s.stalled <- struct{}{}
		<-r.Context().Done()
	}))
	o.t.Cleanup(server.Close)
	s.repository.CloneURL = server.URL
	return s
}

func (o *origin) grow() string {
	return o.commit("refs/heads/topic", o.base, git.Text("noise", strings.Repeat(rand.Text(), 100)))
}

func classOf(err error) job.FaultClass {
	if fault, ok := errors.AsType[*job.Fault](err); ok {
		return fault.Class
	}
	return ""
}

func TestNoJobWaitsOnAnothersFetch(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, DefaultLimits)
	server := o.serve()
	ended, err := o.mirrors.Fetch(t.Context(), server.repository, "", issueAt(o.base))
	expect.NoError(t, err)

	head, fetched := o.grow(), make(chan error)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	server.stall.Store(true)
	go func() {
		_, err := o.mirrors.Fetch(ctx, server.repository, "", issueAt(head))
		fetched <- err
	}()
	<-server.stalled

	ended.Release()
	expect.NoError(t, o.pushFix(server.repository))
	_, err = o.mirrors.Fetch(t.Context(), server.repository, "", issueAt(head))
	expect.Equal(t, "a job that needs the fetch gives its slot back", classOf(err), job.Outage)
	expect.Equal(t, "busy mirrors", []bool{o.mirrors.Busy(1), o.mirrors.Busy(2)}, []bool{true, false})

	cancel()
	expect.Equal(t, "the fetch was under way all the time", errors.Is(<-fetched, context.Canceled), true)
	expect.Equal(t, "busy afterwards", o.mirrors.Busy(1), false)
}

func TestStalledFetchIsEndedAndRetried(t *testing.T) {
	t.Parallel()
	limits := DefaultLimits
	limits.Stall = 2 * time.Second
	o := newOrigin(t, limits)
	server, head := o.serve(), o.grow()
	server.stall.Store(true)
	_, err := o.mirrors.Fetch(t.Context(), server.repository, "", issueAt(head))
	expect.Equal(t, "the class of the fault", classOf(err), job.Outage)
	expect.Error(t, err, "too slow")

	server.stall.Store(false)
	expect.NoError(t, o.mirrors.Borrow(t.Context(), server.repository, "", issueAt(head), o.checkOut))
}
