// Package git runs Git so that nothing of the user's configuration or
// environment, and nothing in a repository, decides what it does.
package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/minion-appliance/minion/internal/text"
)

// inherited is what Git needs to find its helpers, the proxy and the certificates.
var inherited = []string{
	"PATH", "SYSTEMROOT", "TMPDIR", "GIT_EXEC_PATH", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE",
	"HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy",
}

var fixedSettings = []Setting{
	{"core.hooksPath", os.DevNull}, {"core.fsmonitor", "false"}, {"credential.helper", ""},
	{"core.protectNTFS", "true"}, {"core.protectHFS", "true"}, {"core.quotePath", "false"},
	{"gc.auto", "0"}, {"maintenance.auto", "false"}, // they could remove objects that a running job reads
	{"http.followRedirects", "false"}, {"http.lowSpeedLimit", "1"}, {"http.lowSpeedTime", "300"},
}

// A Setting is one Git configuration value. Settings travel in the
// environment, so a credential among them is on no command line and no disk.
type Setting struct{ Key, Value string }

// A Repo runs Git commands in one repository. Its Git folder is always named,
// never discovered.
type Repo struct {
	GitDir   string
	WorkTree string // empty for none
	Settings []Setting
	Env      []string
	// Personal lets the user's own settings apply. It is for commands that only read settings or refs.
	Personal bool
}

// An Error is a command that failed.
type Error struct {
	Command, Said string
	Err           error
}

func (e *Error) Error() string {
	if errors.Is(e.Err, exec.ErrNotFound) {
		return "git is not on PATH; install Git 2.39 or later"
	}
	return fmt.Sprintf("git %s: %v: %s", e.Command, e.Err, text.Line(e.Said, 1000))
}

func (e *Error) Unwrap() error { return e.Err }

// Run returns a command's output, without the final line break.
func (r Repo) Run(ctx context.Context, args ...string) (string, error) {
	return r.Feed(ctx, nil, args...)
}

// Feed is Run with standard input.
func (r Repo) Feed(ctx context.Context, stdin io.Reader, args ...string) (string, error) {
	var out bytes.Buffer
	err := r.Pipe(ctx, stdin, &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// Pipe runs a command between a reader and a writer.
func (r Repo) Pipe(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	said := text.NewTail(4096)
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Env = r.WorkTree, r.environment()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, said
	cmd.WaitDelay = 5 * time.Second
	tieToParent(cmd)
	// The tie is to a thread, which therefore must not go to a goroutine that may end it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Run(); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return &Error{args[0], said.String(), err}
	}
	return nil
}

// Read lets read consume a command's output as it comes. If read returns an
// error, the command is ended and that error returned.
func (r Repo) Read(ctx context.Context, read func(io.Reader) error, args ...string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	output, input := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		input.CloseWithError(r.Pipe(ctx, nil, input, args...))
	}()
	err := read(output)
	cancel()
	output.Close()
	<-ended
	return err
}

func (r Repo) environment() []string {
	env, names := []string{"GIT_ATTR_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0", "GIT_NO_REPLACE_OBJECTS=1", "GIT_LITERAL_PATHSPECS=1", "LC_ALL=C"}, inherited
	if r.Personal {
		names = slices.Concat(names, []string{"HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"})
	} else {
		env = append(env, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull)
	}
	for _, name := range names {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	if r.GitDir != "" {
		env = append(env, "GIT_DIR="+r.GitDir)
	}
	if r.WorkTree != "" {
		env = append(env, "GIT_WORK_TREE="+r.WorkTree)
	}
	settings := append(append([]Setting{}, fixedSettings...), r.Settings...)
	for i, s := range settings {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, s.Key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, s.Value))
	}
	return append(append(env, "GIT_CONFIG_COUNT="+strconv.Itoa(len(settings))), r.Env...)
}

// Init creates a bare repository with nothing from a template.
func Init(ctx context.Context, dir string) (Repo, error) {
	r := Repo{GitDir: dir}
	_, err := r.Run(ctx, "init", "--quiet", "--bare", "--template=", "--initial-branch=main")
	return r, err
}
