//go:build linux

package tests

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/minion-appliance/minion/internal/expect"
)

// patience only keeps a broken test from hanging. Nothing is timed by it.
const patience = 2 * time.Minute

// An output collects what a process prints, and can be waited on.
type output struct {
	mu      sync.Mutex
	data    bytes.Buffer
	changed chan struct{}
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.changed != nil {
		close(o.changed)
		o.changed = nil
	}
	return o.data.Write(p)
}

func (o *output) read() (string, <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.changed == nil {
		o.changed = make(chan struct{})
	}
	return o.data.String(), o.changed
}

func (o *output) String() string {
	text, _ := o.read()
	return text
}

// A process is one run of the binary.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
}

// command prepares a run with a home of its own, and none of the caller's environment.
func command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	cache, err := os.UserCacheDir()
	expect.NoError(t, err)
	git, err := exec.LookPath("git")
	expect.NoError(t, err)
	cmd := exec.Command(binary, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{
		"PATH=" + filepath.Dir(git) + ":/usr/bin:/bin", "HOME=" + cmd.Dir, "XDG_CACHE_HOME=" + cache,
		"GORACE=atexit_sleep_ms=0 halt_on_error=1",
	}
	return cmd
}

func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	}
	expect.NoError(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // wait reads the status
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.kill()
		if said := p.stderr.String(); (t.Failed() && said != "") || strings.Contains(said, "DATA RACE") {
			t.Errorf("minion %s printed:\n%s", strings.Join(cmd.Args[1:], " "), said)
		}
	})
	return p
}

// kill is kill -9.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have exited
	<-p.exited
}

func (p *process) terminate() { expect.NoError(p.t, p.cmd.Process.Signal(syscall.SIGTERM)) }

// wait fails unless the process exits with a status.
func (p *process) wait(status int) *process {
	p.t.Helper()
	await(p.t, p.exited, "the exit")
	if got := p.cmd.ProcessState.ExitCode(); got != status {
		p.t.Fatalf("minion %s exited with %d, want %d", strings.Join(p.cmd.Args[1:], " "), got, status)
	}
	return p
}

// awaitLog waits until the process has logged something.
func (p *process) awaitLog(want string) {
	p.t.Helper()
	p.awaitOutput(&p.stderr, want)
}

func (p *process) awaitOutput(o *output, want string) {
	p.t.Helper()
	for timeout, exited := time.After(patience), false; ; {
		text, changed := o.read()
		if strings.Contains(text, want) {
			return
		} else if exited {
			p.t.Fatalf("minion exited without printing %q", want)
		}
		select {
		case <-changed:
		case <-p.exited:
			exited = true
		case <-timeout:
			p.t.Fatalf("minion never printed %q", want)
		}
	}
}

func await[T any](t *testing.T, event <-chan T, what string) (value T) {
	t.Helper()
	select {
	case value = <-event:
	case <-time.After(patience):
		t.Fatalf("%s never came", what)
	}
	return value
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	expect.NoError(t, json.Unmarshal([]byte(text), &value))
	return value
}

// processesNamed lists the running processes that have word on their command line.
func processesNamed(t *testing.T, word string) (found []string) {
	t.Helper()
	lines, err := filepath.Glob("/proc/[0-9]*/cmdline")
	expect.NoError(t, err)
	for _, path := range lines {
		if line, _ := os.ReadFile(path); bytes.Contains(line, []byte(word)) { // it may have exited
			found = append(found, filepath.Base(filepath.Dir(path)))
		}
	}
	return found
}

// startOnTerminal gives a process a terminal of its own, whose screen is its stdout.
func startOnTerminal(t *testing.T, cmd *exec.Cmd) (*process, *os.File) {
	t.Helper()
	cmd.Env = append(cmd.Env, "TERM=xterm-256color")
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 30, Cols: 100})
	expect.NoError(t, err)
	p := &process{t: t, cmd: cmd, exited: make(chan struct{})}
	go func() {
		_, _ = io.Copy(&p.stdout, terminal) // it ends in an error when the other side closes
		_ = cmd.Wait()                      // wait reads the status
		close(p.exited)
	}()
	t.Cleanup(func() {
		if p.kill(); t.Failed() {
			screen := p.stdout.String()
			t.Logf("the screen ended in %q", screen[max(0, len(screen)-2000):])
		}
		terminal.Close()
	})
	return p, terminal
}
