package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/netutil"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/sandbox"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/internal/tools"
)

// Where a sandbox sees the programs that minion brings.
const (
	cliPath = "/opt/minion/cli"
	binPath = "/opt/minion/bin"
)

const (
	folderPrefix = "minion-"
	// maxConnections bounds what a sandbox can make the orchestrator hold.
	maxConnections = 32
)

// Local runs jobs on this host. Add and Preflight set it up, and must be done
// with before the first job.
type Local struct {
	host       *sandbox.Host
	system     sandbox.System
	bubblewrap string
	settings   config.Sandbox
	workDir    string
	clis       map[modelapi.Provider]*installed
}

type installed struct {
	tools.CLI
	innerSandbox bool
}

// NewLocal prepares to keep checkouts in workDir.
func NewLocal(bubblewrap string, settings config.Sandbox, workDir string) (*Local, error) {
	for _, path := range settings.ReadOnlyPaths {
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("sandbox.read_only_paths: %w; correct the path or remove it", err)
		}
	}
	closure, err := tools.Closure()
	if err != nil {
		return nil, err
	}
	system := sandbox.System(closure)
	host, err := sandbox.NewHost(bubblewrap, settings.User, system)
	return &Local{host: host, system: system, bubblewrap: bubblewrap, settings: settings, workDir: workDir, clis: map[modelapi.Provider]*installed{}}, err
}

// Add makes a CLI available.
func (l *Local) Add(p modelapi.Provider, cli tools.CLI) { l.clis[p] = &installed{CLI: cli} }

// Describe says how sandboxes are confined.
func (l *Local) Describe() string { return l.host.Describe() }

// Conceals fails if a sandbox would see any of the private paths.
func (l *Local) Conceals(private []string) error {
	mounted := slices.Clone(l.settings.ReadOnlyPaths)
	for _, cli := range l.clis {
		mounted = append(mounted, cli.Root)
	}
	for _, path := range private {
		if shown := l.system.Exposes(mounted, path); shown != "" {
			return fmt.Errorf("sandboxes see %s, which would show them %s; move that elsewhere", shown, path)
		}
	}
	return nil
}

// Scratch makes a private folder in workDir.
func Scratch(workDir string) (string, error) {
	if err := os.MkdirAll(workDir, 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(workDir, folderPrefix+"work-")
}

// Sweep removes the folders that an earlier process left in workDir.
func Sweep(workDir string) error {
	left, err := fs.Glob(os.DirFS(workDir), folderPrefix+"work-*")
	for _, name := range left {
		err = errors.Join(err, sandbox.Remove(filepath.Join(workDir, name)))
	}
	return err
}

// Open implements [Executor].
func (l *Local) Open(ctx context.Context, change *source.Change, writable bool) (Workspace, error) {
	return l.open(ctx, change, writable)
}

func (l *Local) open(ctx context.Context, change *source.Change, writable bool) (*workspace, error) {
	dir, err := Scratch(l.workDir)
	if err != nil {
		return nil, fmt.Errorf("make the workspace: %w", err)
	}
	w := &workspace{local: l, dir: dir, change: change, sessions: map[string]session{}}
	if w.mounts, err = w.checkout(ctx, "checkout", nil, writable); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// jail is the sandbox for any program: the operator's additions, and no checkout yet.
func (l *Local) jail(args []string, env ...string) sandbox.Spec {
	mounts := []sandbox.Mount{{Host: l.bubblewrap, Path: binPath + "/bwrap"}}
	for _, path := range l.settings.ReadOnlyPaths {
		mounts = append(mounts, sandbox.Mount{Host: path, Path: path})
	}
	path := slices.Concat(l.settings.Path, []string{"/usr/local/bin", "/usr/bin", "/bin", binPath})
	return sandbox.Spec{
		Args: args, Dir: agent.WorkDir, Mounts: mounts, Limits: l.settings.Limits,
		Env: lastOfEach(slices.Concat(
			[]string{"LANG=C.UTF-8", "USER=minion"}, cacheEnv,
			l.settings.Env,
			[]string{"PATH=" + strings.Join(path, ":"), "HOME=" + sandbox.Home, "TMPDIR=" + sandbox.Temp},
			env,
		)),
	}
}

// spec is the sandbox for one run of a CLI.
func (l *Local) spec(p modelapi.Provider, command agent.Command) (sandbox.Spec, error) {
	cli, ok := l.clis[p]
	if !ok {
		return sandbox.Spec{}, fmt.Errorf("the job was accepted for %s, which the configuration no longer uses", p)
	}
	root := cliPath + "/" + filepath.Base(cli.Root)
	spec := l.jail(append([]string{root + strings.TrimPrefix(cli.Path, cli.Root)}, command.Args...), command.Env...)
	spec.Mounts = append(spec.Mounts, sandbox.Mount{Host: cli.Root, Path: root})
	spec.Files, spec.Stdin = command.Files, strings.NewReader(command.Stdin)
	return spec, nil
}

// lastOfEach keeps the last value of each name.
func lastOfEach(env []string) (kept []string) {
	for i, variable := range env {
		name, _, _ := strings.Cut(variable, "=")
		if !slices.ContainsFunc(env[i+1:], func(later string) bool { return strings.HasPrefix(later, name+"=") }) {
			kept = append(kept, variable)
		}
	}
	return kept
}

// run starts a sandbox and waits for its end, which ctx can bring about.
func (l *Local) run(ctx context.Context, spec sandbox.Spec, broker http.Handler, stdout io.Writer) error {
	said := text.NewTail(2048)
	if spec.Stdout = stdout; spec.Stderr == nil {
		spec.Stderr = said
	}
	process, err := l.host.Start(spec)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, process.Kill)()
	server := &http.Server{
		Handler: broker, ReadHeaderTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	defer server.Close()
	go func() { _ = server.Serve(netutil.LimitListener(process.Listener, maxConnections)) }() // until it is closed

	err = process.Wait()
	if complaint := text.Line(said.String(), 1000); err != nil && complaint != "" {
		return fmt.Errorf("%w: %s", err, complaint)
	}
	return err
}
