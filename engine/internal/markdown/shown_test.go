package markdown

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/minion-appliance/minion/internal/expect"
)

var pieces = []string{
	"a", " ", "\n", "\n", "\n\n", "    ", "\t", "`", "``", "\n```\n", "\n~~~\n", "\\", "> ", "- ", "1. ", "*", "# ", "[", "]", "\r\n", "\r", "<!-- x -->",
}

// inCode matches the word within a code span or a code block of cmark-gfm's syntax tree.
var inCode = regexp.MustCompile(`<code(_block)? [^>]*>[^<]*WORD`)

func TestCommentIsKeptOnlyWhereGitHubShowsIt(t *testing.T) {
	expect.Seeded(t)
	rapid.Check(t, func(t *rapid.T) {
		some := rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 12)
		source := strings.Join(some.Draw(t, "before"), "") + " <!-- WORD --> " + strings.Join(some.Draw(t, "after"), "")
		oracle := exec.Command("cmark-gfm", "--to", "xml")
		oracle.Stdin = strings.NewReader(source)
		tree, err := oracle.Output()
		if err != nil {
			t.Fatalf("cmark-gfm is needed as the oracle; `make test` installs it: %v", err)
		}
		if strings.Contains(string(tree), "info=") { // a fence's first word is kept, though it is not shown
			return
		}
		expect.Equal(t, "kept of "+source, strings.Contains(Shown(source), "WORD"), inCode.Match(tree))
	})
}

func FuzzShown(f *testing.F) {
	f.Add("![a](b 'c') [d][e]\n\n[e]: f\n|a|\n|-|\n|b|c|\n> <div a=b><!--\n```go x\n")
	f.Fuzz(func(t *testing.T, source string) {
		if shown := Shown(source); len(shown) > 2*len(source) {
			t.Fatalf("%q became %q", source, shown)
		}
	})
}
