package policykit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/minion-appliance/minion/internal/disk"
)

// ModuleFile is the name of what a project builds.
const ModuleFile = "policy.wasm"

// ErrNoProject means that a folder has no source in a known language.
var ErrNoProject = errors.New("a project is a folder with .go files, Cargo.toml or asconfig.json; `minion policy new` starts one")

// Build compiles the project in dir, and returns the module. It leaves
// ModuleFile to [Install]. The toolchain's own output goes to log.
func Build(ctx context.Context, dir string, log io.Writer) ([]byte, error) {
	if _, err := os.Stat(dir); err != nil {
		return nil, fmt.Errorf("%w: %w", err, ErrNoProject)
	}
	scratch, err := os.MkdirTemp("", "minion-policy-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	b := builder{ctx, dir, log}
	output := filepath.Join(scratch, ModuleFile)
	switch {
	case b.has("Cargo.toml"):
		output, err = b.rust()
	case b.has("asconfig.json"):
		err = b.assemblyScript(output)
	case b.has("*.go"):
		err = b.run("install Go 1.24 or later", []string{"GOOS=wasip1", "GOARCH=wasm", "GOWORK=off"},
			"go", "build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-ldflags=-s -w", "-o", output, ".")
	default:
		err = fmt.Errorf("%s: %w", dir, ErrNoProject)
	}
	if err != nil {
		return nil, err
	}
	return os.ReadFile(output)
}

// Install makes a module the project's. A service that is reloading sees the
// old one or the new one, and it may be another user.
func Install(dir string, module []byte) (string, error) {
	file := filepath.Join(dir, ModuleFile)
	if err := disk.Replace(file, module); err != nil {
		return "", err
	}
	return file, os.Chmod(file, 0o644)
}

type builder struct {
	ctx context.Context
	dir string
	log io.Writer
}

func (b builder) find(pattern string) []string {
	found, _ := fs.Glob(os.DirFS(b.dir), pattern) // the patterns are well formed
	return found
}

func (b builder) has(pattern string) bool { return b.find(pattern) != nil }

func (b builder) run(remedy string, env []string, program string, args ...string) error {
	cmd := exec.CommandContext(b.ctx, program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = b.dir, b.log, b.log
	cmd.Env = append(cmd.Environ(), env...)
	if err := cmd.Run(); errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("%s is not on PATH; %s", program, remedy)
	} else if err != nil {
		return fmt.Errorf("%s failed (%w); its messages are above", program, err)
	}
	return nil
}

func (b builder) rust() (string, error) {
	const target = "wasm32-unknown-unknown"
	if err := b.run("install Rust, and run `rustup target add "+target+"`", nil,
		"cargo", "build", "--quiet", "--release", "--lib", "--target", target, "--target-dir", "target"); err != nil {
		return "", err
	}
	built := b.find("target/" + target + "/release/*.wasm")
	if len(built) != 1 {
		return "", fmt.Errorf(`cargo left %d modules; set crate-type = ["cdylib"], and run cargo clean`, len(built))
	}
	return filepath.Join(b.dir, built[0]), nil
}

func (b builder) assemblyScript(output string) error {
	const remedy, compiler = "install Node.js 20 or later", "node_modules/assemblyscript/bin/asc.js"
	if !b.has(compiler) {
		if err := b.run(remedy, nil, "npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"); err != nil {
			return err
		}
	}
	return b.run(remedy, nil, "node", compiler, "--target", "release", "--outFile", output)
}
