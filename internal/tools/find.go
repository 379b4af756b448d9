package tools

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/minion-appliance/minion/internal/modelapi"
)

// A CLI is an installed AI command line program.
type CLI struct {
	// Path is the program, with links resolved.
	Path string
	// Root is what a sandbox must see to run it: the program itself, or the
	// folder that also holds its helpers.
	Root string
}

// Find locates a CLI: at command if that is set, else in $MINION_TOOLS, else
// among the pinned copies, else on PATH.
func Find(p modelapi.Provider, command string) (CLI, error) {
	if command != "" {
		cli, err := at(command)
		if err != nil {
			return CLI{}, fmt.Errorf("%s.command: %w; correct it, or remove it and run `minion tools install %s`", p, err, p)
		}
		return cli, nil
	}
	if cli, ok := Packaged(p); ok {
		return cli, nil
	} else if sealed() {
		return CLI{}, notPackaged(p)
	}
	if cli, ok := pinned(p); ok {
		return cli, nil
	}
	if cli, err := at(string(p)); err == nil {
		return cli, nil
	}
	return CLI{}, fmt.Errorf("the %s CLI is not installed; run `minion tools install %s`, or set %s.command", p, p, p)
}

// Remedy says how to get a CLI that works.
func Remedy(p modelapi.Provider) string {
	if sealed() {
		return fmt.Sprintf("minion is tested with %s %s, so move the flake's nixpkgs input nearer to that", p, Version(p))
	}
	return fmt.Sprintf("`minion tools install %s` installs the version that minion is tested with", p)
}

func pinned(p modelapi.Provider) (CLI, bool) {
	dir, err := pinnedDir(p)
	if err != nil {
		return CLI{}, false
	}
	program := firstMatch(dir, "claude", "vendor/*/bin/codex")
	if program == "" {
		return CLI{}, false
	}
	cli, err := at(program)
	return cli, err == nil
}

func at(command string) (CLI, error) {
	program, err := exec.LookPath(command)
	if err != nil {
		return CLI{}, fmt.Errorf("%s is not a program that can be run", command)
	}
	if program, err = filepath.EvalSymlinks(program); err != nil {
		return CLI{}, err
	}
	// An npm installation of Codex starts with a Node script that only picks
	// the native build, from inside its package or from beside it.
	if filepath.Base(program) == "codex.js" {
		scope := filepath.Dir(filepath.Dir(filepath.Dir(program)))
		if native := firstMatch(scope, "codex/node_modules/@openai/codex-linux-*/vendor/*/bin/codex", "codex-linux-*/vendor/*/bin/codex"); native != "" {
			program = native
		}
	}
	if tree := filepath.Dir(filepath.Dir(program)); firstMatch(tree, "codex-resources") != "" {
		return CLI{Path: program, Root: tree}, nil
	}
	return CLI{Path: program, Root: program}, nil
}

// firstMatch returns the first path below dir that matches a pattern, or "".
func firstMatch(dir string, patterns ...string) string {
	for _, pattern := range patterns {
		if found, _ := fs.Glob(os.DirFS(dir), pattern); len(found) > 0 {
			return filepath.Join(dir, found[0])
		}
	}
	return ""
}
