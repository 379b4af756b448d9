//go:build linux

package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
)

func TestFieldLimitThatStopsACLIIsNamed(t *testing.T) {
	w := newWorld(t)
	w.configure("[sandbox]", "memory_mib = 512")
	said := w.start("check").wait(2)
	expect.Contains(t, said.stdout.String()+said.stderr.String(), "sandbox.memory_mib = 512")
	expect.Lacks(t, said.stdout.String()+said.stderr.String(), "tools install")
}

func TestFieldLoginShowsOnlyWhatTheCLIDraws(t *testing.T) {
	w := newWorld(t)
	standIn := filepath.Join(t.TempDir(), "codex")
	script := `printf '\033]52;c;aGk=\007\033[6n\033[1mSign in.'; exit 1`
	expect.NoError(t, os.WriteFile(standIn, fmt.Appendf(nil, "#!/bin/sh\n%s\n", script), 0o755))
	w.reconfigure(clis[modelapi.Codex].Path, standIn)
	said := w.start("login", "codex").wait(1)
	shown := said.stdout.String() + said.stderr.String()
	expect.Contains(t, shown, "\x1b[1mSign in.\x1b[m")
	expect.Lacks(t, shown, "\x1b]52", "\x1b[6n")
}
