package policykit

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/expect/wat"
	"github.com/minion-appliance/minion/policyhooks"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// largeCases must be within the default fuel.
var largeCases = map[string]Case{
	"shell-guard": {Name: "a long script", Hook: abi.AdmitToolCall, Want: tree{"action": "allow"}, Input: tree{"tool_call": tree{
		"code": strings.Repeat("if (form != nil) { perform(process.env.X); }\n\treturn fmt.Errorf(\"an ordinary line\")\n", 2000),
	}}},
	"protected-paths": {
		Name: "many files", Hook: abi.AdmitPublication, Want: tree{"action": "allow"}, Settings: tree{"paths": []string{".github/workflows", "auth/", "*.pem"}},
		Input: tree{"result": tree{"changes": slices.Repeat([]any{tree{"path": "internal/server/handlers/user.go", "old_path": "internal/server/handlers/user.go"}}, 5000)}},
	},
}

// passes builds a new project outside this repository and runs its cases.
func passes(t *testing.T, language, example string) string {
	t.Helper()
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "my policy")
	expect.NoError(t, New(dir, language, example))
	var log bytes.Buffer
	module, err := Build(t.Context(), dir, &log)
	if err != nil {
		t.Fatalf("%v\n%s", err, &log)
	}
	p, err := policyhooks.Load(t.Context(), module, policyhooks.Options{})
	expect.NoError(t, err)
	defer p.Close()
	cases, err := ReadCases(dir)
	expect.NoError(t, err)
	if large, ok := largeCases[example]; ok {
		expect.NoError(t, large.prepare())
		cases = append(cases, large)
	}
	for _, c := range cases {
		if o, problem := c.Run(p); problem != "" {
			t.Errorf("%s: %s\n%s", c.Name, problem, o.Stderr)
		}
	}
	return dir
}

func TestGoTemplateNeedsNoDownload(t *testing.T) {
	test := exec.Command("go", "test", "./...")
	test.Dir = passes(t, "go", "")
	test.Env = append(test.Environ(), "GOPROXY=off", "GOMODCACHE="+t.TempDir())
	if out, err := test.CombinedOutput(); err != nil {
		t.Errorf("go test: %v\n%s", err, out)
	}
}

func TestAssemblyScriptTemplate(t *testing.T) { passes(t, "assemblyscript", "") }

func TestRustTemplate(t *testing.T) {
	library, _ := exec.Command("rustc", "--print", "target-libdir", "--target", "wasm32-unknown-unknown").Output()
	if _, err := os.Stat(strings.TrimSpace(string(library))); err != nil {
		t.Skip("Rust's wasm32-unknown-unknown target is not installed")
	}
	passes(t, "rust", "")
}

func TestExamples(t *testing.T) {
	expect.Equal(t, "examples", len(Examples()), 6)
	for _, example := range Examples() {
		t.Run(example, func(t *testing.T) { passes(t, "go", example) })
	}
}

func TestNewOverwritesNothing(t *testing.T) {
	dir := t.TempDir()
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "policy.go"), nil, 0o644))
	expect.Error(t, New(dir, "go", ""), "not empty")
}

func readCases(t *testing.T, table string) ([]Case, error) {
	t.Helper()
	dir := t.TempDir()
	expect.NoError(t, os.WriteFile(filepath.Join(dir, CasesFile), []byte(table), 0o644))
	return ReadCases(dir)
}

func TestMistakesInCasesAreNamed(t *testing.T) {
	const first = "\uFEFF[[case]]\r\nhook = 'admit_request'\r\nfails = true\r\n[[case]]\r\n"
	for second, want := range map[string]string{
		"hook = admit":           ":5: ",
		"expect = 1":             ":5: case.expect is not a key",
		"hook = 'admit'":         `:4: "case 2": "admit" is not a hook`,
		"hook = 'admit_request'": "needs either want",
		"hook = 'admit_request'\nfails = true\ninput.request.thread.titel = 'x'":          "input.request.thread.titel is not a field",
		"hook = 'admit_request'\nfails = true\ninput.request.thread.from_fork = 'yes'":    "/request/thread/from_fork",
		"hook = 'admit_request'\nfails = true\ninput.now = 2026-01-01T09:00:00":           "/now",
		"hook = 'admit_publication'\nfails = true\ninput.result.changes = [{ file = 1 }]": "input.result.changes.file is not a field",
	} {
		_, err := readCases(t, first+second)
		expect.Error(t, err, CasesFile, want)
	}
}

func TestCasesCanFail(t *testing.T) {
	p, err := policyhooks.Load(t.Context(), wat.Policy(t, wat.Hook(abi.AdmitRequest, "", `{"action":"allow","narrow":{"job_tokens":5}}`)), policyhooks.Options{})
	expect.NoError(t, err)
	defer p.Close()
	for lines, passes := range map[string]bool{
		"hook = 'admit_request'\nwant.narrow.job_tokens = 5": true,
		"hook = 'admit_request'\nwant.narrow.job_tokens = 6": false,
		"hook = 'admit_request'\nwant.action = 'block'":      false,
		"hook = 'admit_request'\nfails = true":               false,
		"hook = 'render_reply'\nfails = true":                false,
	} {
		cases, err := readCases(t, "[[case]]\n"+lines)
		expect.NoError(t, err)
		_, problem := cases[0].Run(p)
		expect.Equal(t, lines, problem == "", passes)
	}
}
