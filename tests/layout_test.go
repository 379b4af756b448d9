//go:build linux

package tests

import (
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
)

const module = "github.com/minion-appliance/minion/"

func TestImportsRunOneWay(t *testing.T) {
	t.Parallel()
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports ","}} {{join .Deps ","}}`, "../...").Output()
	expect.NoError(t, err)
	// What each package may not depend on, however indirectly.
	github := []string{"engine/internal/forge", "engine/internal/publish", "engine/internal/gate"}
	forbidden := map[string][]string{
		"internal/sandbox":         {"engine", "internal/store", "policyhooks"},
		"internal/store":           {"engine", "internal/sandbox", "policyhooks"},
		"policyhooks":              {"engine", "internal/store", "internal/sandbox"},
		"engine/internal/policy":   github,
		"internal/rehearsal":       {"engine"},
		"engine":                   {"internal/rehearsal"},
		"engine/internal/task":     github,
		"engine/internal/executor": github,
		"engine/internal/agent":    github,
		"engine/internal/broker":   github,
		"engine/internal/work":     github,
		"engine/internal/pool":     github,
		"engine/internal/worker":   append([]string{"internal/store"}, github...),
	}
	pure := []string{"engine/internal/request", "engine/internal/job", "engine/internal/budget", "engine/internal/tasklist", "engine/internal/markdown"}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "")) {
		parts := strings.Split(strings.TrimSuffix(line, "\n"), " ")
		name, imports, dependencies := parts[0], strings.Split(parts[1], ","), strings.Split(parts[2], ",")
		for _, banned := range forbidden[name] {
			if slices.ContainsFunc(dependencies, func(d string) bool { return d == banned || strings.HasPrefix(d, banned+"/") }) {
				t.Errorf("%s depends on %s", name, banned)
			}
		}
		delete(forbidden, name)
		for _, imported := range imports {
			if root, _, _ := strings.Cut(imported, "/"); slices.Contains(pure, name) && (slices.Contains([]string{"os", "io", "net", "log", "syscall"}, root) || path.Base(imported) == "store") {
				t.Errorf("%s does no I/O, but imports %s", name, imported)
			}
		}
	}
	for name := range forbidden {
		t.Errorf("the rule for %s names no package", name)
	}
}
