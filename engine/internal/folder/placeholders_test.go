package folder

import (
	"fmt"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
)

func TestUnknownPlaceholdersAreErrors(t *testing.T) {
	for _, c := range []struct{ file, content, want string }{
		{"prompt.md", plainPrompt + "In {{REPO_ROT}}.", "scan/prompt.md:5: {{REPO_ROT}} is not"},
		{"instructions.md", "a\r\n{{ audience }}", "scan/instructions.md:2: {{ audience }} is not"},
		{"instructions.md", "{{\u00A0x\u00A0}}", "scan/instructions.md:1: {{"},
		{"../_shared/preamble.md", "cd ${MINIH_ROOT}", "_shared/preamble.md:1: ${MINIH_ROOT} is not"},
	} {
		_, err := load(t, map[string]string{c.file: c.content})
		expect.Contains(t, fmt.Sprint(err), c.want)
	}
	_, err := load(t, map[string]string{"instructions.md": `${{ github }} {{ .Name }} {{"a": 1}} \{{name}} $HOME $MINIHOST {{ REPO_ROOT }} $MINIH_PARAMS`})
	expect.NoError(t, err)
}
