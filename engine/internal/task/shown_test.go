package task

import (
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
)

func TestAllThatAReaderSeesIsKept(t *testing.T) {
	for _, same := range []string{
		"```html\n<!-- x -->\n```", "Write `a <!-- x --> b` there.", "```js\nif (s.startsWith('<!--')) {\n```\n\nThe rest.",
		"    <!-- indented -->\n\nText", "- item\n  ~~~\n  [//]: # (code)\n  ~~~", `An escaped \<!-- x --> one`, "A lone <!-- in a line\n\nThe rest.",
		"See [the docs][d].\n\n[d]: https://example.com", "| a |\n|---|\n| `<!-- x -->` |", "<script src=x defer>",
	} {
		expect.Equal(t, "what is shown", Shown(same), same)
	}
}

func TestAllThatIsHiddenIsLeftOut(t *testing.T) {
	for markdown, want := range map[string]string{
		"a\n\n[unused]: https://example.com 'hidden'":    "a",
		"[a]\n\n[a]: /x\n  'hidden'\n[a]: /hidden":       "[a]\n\n[a]: /x",
		"<div>\n<!-- hidden\n\nhidden\n\n<!-- -->b":      "<div>\nb",
		"> <!-- hidden\n\nhidden":                        ">",
		"a <?hidden?> <!HIDDEN> b":                       "a   b",
		`<img alt="hidden" src="x.png"> <a hidden>`:      `<img src="x.png"> <a>`,
		`![hidden](x.png) [a](/b "hidden")`:              "![](x.png) [a](/b)",
		"```go hidden\nx\n```":                           "```go\nx\n```",
		"| a |\n|---|\n| b | hidden |":                   "| a |\n|---|\n| b |",
		"`a\r\r<!-- hidden -->\r\rb`":                    "`a\n\n\n\nb`",
		"\\`<!-- hidden -->` and `` ` <!-- hidden --> b": "\\`` and `` `  b",
	} {
		expect.Equal(t, markdown, Shown(markdown), want)
	}
}
