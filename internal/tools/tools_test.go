//go:build linux

package tools

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
)

func program(t *testing.T, path, script string) string {
	t.Helper()
	expect.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	expect.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o755))
	return path
}

func isolate(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range []string{"PATH", "XDG_CACHE_HOME", "MINION_TOOLS"} {
		t.Setenv(name, filepath.Join(dir, name))
	}
	return dir
}

func TestFindGoesInOrder(t *testing.T) {
	dir := isolate(t)
	_, err := Find(modelapi.Claude, "")
	expect.Error(t, err, "minion tools install claude")
	for _, better := range []string{"PATH/claude", "XDG_CACHE_HOME/minion/tools/claude-" + claudeVersion + "/claude", "MINION_TOOLS/bin/claude"} {
		want := program(t, filepath.Join(dir, better), "")
		got, err := Find(modelapi.Claude, "")
		expect.NoError(t, err)
		expect.Equal(t, "the CLI", got, CLI{want, want})
	}
}

func TestNpmLauncherLeadsToTheNativeBuildAndItsBubblewrap(t *testing.T) {
	dir := isolate(t)
	launcher := program(t, dir+"/@openai/codex/bin/codex.js", "")
	tree := dir + "/@openai/codex/node_modules/@openai/codex-linux-x64/vendor/triple"
	native, bundled := program(t, tree+"/bin/codex", ""), program(t, tree+"/codex-resources/bwrap", "")
	cli, err := Find(modelapi.Codex, launcher)
	expect.NoError(t, err)
	expect.Equal(t, "the CLI", cli, CLI{native, tree})
	found, _ := Bubblewrap(launcher)
	expect.Equal(t, "with no system copy", found, bundled)
	program(t, dir+"/PATH/bwrap", "echo bubblewrap 0.6.1")
	found, _ = Bubblewrap(launcher)
	expect.Equal(t, "with a system copy that is too old", found, bundled)
	_, err = Bubblewrap("")
	expect.Error(t, err, "0.6.1", "0.7", "minion tools install codex")
	expect.Equal(t, "an old copy will do", HasSystemBubblewrap(), false)
	system := program(t, dir+"/PATH/bwrap", "echo bubblewrap 0.11.0")
	found, _ = Bubblewrap(launcher)
	expect.Equal(t, "with a system copy", found, system)
}

func TestInstallRefusesWhatIsNotPinned(t *testing.T) {
	dir := isolate(t)
	_, err := Install(t.Context(), modelapi.Claude, func() {})
	expect.Error(t, err, "npm is not on PATH")
	program(t, dir+"/PATH/npm", "echo tampered >package.tgz")
	_, err = Install(t.Context(), modelapi.Claude, func() {})
	expect.Error(t, err, "not the pinned")
	_, installed := pinned(modelapi.Claude)
	expect.Equal(t, "installed", installed, false)
}
