package tools

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
)

func TestPackageWithAClosureUsesNothingElse(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	expect.NoError(t, err)
	t.Setenv("MINION_TOOLS", dir)
	t.Setenv("PATH", filepath.Dir(program(t, t.TempDir()+"/claude", "")))
	codex := program(t, dir+"/programs/bin/codex", "")
	expect.NoError(t, os.Symlink("programs/bin", dir+"/bin"))
	closure := func(listed string) (System, error) {
		expect.NoError(t, os.WriteFile(dir+"/closure", []byte(listed), 0o644))
		return Closure()
	}
	for listed, want := range map[string]string{"": "does not hold", dir + "/gone": "not an absolute path that exists", ".": "not an absolute path"} {
		_, err := closure(listed)
		expect.Contains(t, fmt.Sprint(err), want)
	}
	system, err := closure(dir + "/programs\n")
	expect.NoError(t, err)
	expect.Equal(t, "the system", system, System{[]string{dir + "/programs"}, dir + "/programs/bin"})

	fetching := func() { t.Fatal("it went to fetch a CLI") }
	cli, err := Install(t.Context(), modelapi.Codex, fetching)
	expect.NoError(t, err)
	expect.Equal(t, "Codex", cli.Path, codex)
	_, err = Install(t.Context(), modelapi.Claude, fetching)
	expect.Contains(t, fmt.Sprint(err), "has no claude CLI")
}
