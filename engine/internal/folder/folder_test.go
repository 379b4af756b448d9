package folder

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/schema"
	"github.com/minion-appliance/minion/internal/expect"
)

const plainPrompt = "---\ndescription: Scans\n---\nScan.\n"

func load(t *testing.T, files map[string]string) (*Agent, error) {
	dir := filepath.Join(t.TempDir(), "scan")
	files["prompt.md"] = cmp.Or(files["prompt.md"], plainPrompt)
	for name, content := range files {
		path := filepath.Join(dir, name)
		expect.NoError(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)))
	}
	return Load(dir)
}

func TestMinihFolderLoads(t *testing.T) {
	a, err := load(t, map[string]string{
		"prompt.md":              "\uFEFF---\r\ndescription: Scans\r\ntags: [a, b]\r\nmodel: big\r\ntimeout: 300\r\n---\r\nScan.",
		"instructions.md":        "Be brief.",
		"../_shared/preamble.md": "We sell widgets.",
		"output-schema.json": `{"type": "object", "required": ["n", "retrospective"], "properties": {
			"retrospective": {"$ref": "https://minih.example/schemas/retrospective.json"}, "n": {"$ref": "../_shared/count.json"}}}`,
		"../_shared/count.json": `{"type": "integer", "minimum": 1}`,
	})
	expect.NoError(t, err)
	expect.Equal(t, "the front matter", a.About, About{Description: "Scans", Tags: []string{"a", "b"}, Timeout: 5 * time.Minute})
	expect.Contains(t, fmt.Sprint(a.Warnings), "prompt.md:4: model has no effect")
	frozen, err := a.Freeze(nil)
	expect.NoError(t, err)
	expect.Equal(t, "the text", frozen.Text, "We sell widgets.\n\nBe brief.\n\nScan.")
	output, err := schema.Frozen(frozen.Output)
	expect.NoError(t, err)
	expect.Equal(t, "faults", []int{len(output.Check([]byte(`{"n":1}`))), len(output.Check([]byte(`{"n":0}`)))}, []int{0, 1})
}

func TestMistakesAreNamedWithFileAndLine(t *testing.T) {
	for _, c := range []struct{ file, content, want string }{
		{"prompt.md", "Scan.", "1: it must open with"},
		{"prompt.md", "---\ndescription: x\nmax_turns: many\n---\nScan.", "3: max_turns must be a whole number"},
		{"prompt.md", "---\ntags: []\ndescription: a: b\n---\nScan.", "3: "},
		{"prompt.md", "---\ndescription: x\ndescription: y\n---\nScan.", "3: description is set twice"},
		{"prompt.md", "---\ndescription: x\n---\n", "3: the prompt is missing"},
		{"instructions.md", "Fine.\ncaf\xe9", "2: this is not UTF-8"},
		{"input-schema.json", "{\n\"type\": \"object\",\n}", "3: "},
		{"input-schema.json", "{\n\"minimum\": \"1\"}", "2: minimum"},
		{"output-schema.json", "{\n\"$ref\": \"https://example.com/s.json\"}", `2: "https://example.com/s.json" cannot be followed`},
		{"output-schema.json", "{\n\"$ref\": \"file:///etc/passwd\"}", `2: "file:///etc/passwd" cannot be followed`},
		{"output-schema.json", "{\n\"$ref\": \"../other/s.json\"}", `2: "../other/s.json" cannot be followed`},
		{"output-schema.json", "{\n\"$ref\": \"#\"}", "2: its references lead in a circle"},
		{"output-schema.json", "{\n\"$ref\": \"#/$defs/gone\"}", `2: "#/$defs/gone" cannot be followed`},
	} {
		_, err := load(t, map[string]string{c.file: c.content})
		expect.Contains(t, fmt.Sprint(err), "scan/"+c.file+":"+c.want)
	}
}

func TestTypedParametersFollowTheSchema(t *testing.T) {
	a, err := load(t, map[string]string{"input-schema.json": `{"properties": {"n": {"type": "integer"}, "s": {"type": "string"}, "d": {"default": true}}}`})
	expect.NoError(t, err)
	frozen, err := a.Freeze([]Param{{Name: "n", Value: []byte("1")}, {Name: "n", Typed: "2"}, {Name: "s", Typed: "3"}})
	expect.NoError(t, err)
	expect.Equal(t, "the parameters", string(frozen.Params), `{"d":true,"n":2,"s":"3"}`)
}
