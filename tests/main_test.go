//go:build linux

// Package tests drives the built binary against a rehearsal, with the real
// Git, sandbox, store and CLIs.
package tests

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/tools"
)

// What TestMain prepares.
var (
	binary string
	// plainBinary never has the race detector, under which a Go policy is slow to compile.
	plainBinary string
	clis        = map[modelapi.Provider]tools.CLI{}
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "minion-tests-")
	if err == nil {
		err = prepare(dir)
	}
	status := 1
	if err == nil {
		status = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, "cannot run the scenarios:", err)
	}
	_ = os.RemoveAll(dir)
	os.Exit(status)
}

// prepare builds the binary, with the race detector if the tests have it, where
// any user can run it.
func prepare(dir string) (err error) {
	binary, plainBinary = filepath.Join(dir, "minion"), filepath.Join(dir, "minion-plain")
	build, _ := debug.ReadBuildInfo()
	raced := slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	for path, race := range map[string]bool{binary: raced, plainBinary: false} {
		if out, err := exec.Command("go", "build", fmt.Sprint("-race=", race), "-o", path, "../cmd/minion").CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
	}
	for _, p := range modelapi.Providers {
		if clis[p], err = tools.Install(context.Background(), p, func() {}); err != nil {
			return err
		}
	}
	return os.Chmod(dir, 0o755)
}

// eachProvider runs a scenario with each CLI.
func eachProvider(t *testing.T, scenario func(*testing.T, modelapi.Provider)) {
	t.Helper()
	t.Parallel()
	for _, p := range modelapi.Providers {
		t.Run(string(p), func(t *testing.T) { scenario(t, p) })
	}
}
