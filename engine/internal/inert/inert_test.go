package inert

import (
	"bytes"
	"encoding/xml"
	"html"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/minion-appliance/minion/internal/expect"
)

const repository = "https://github.com/acme/widgets"

func TestOrdinaryMarkdownSurvives(t *testing.T) {
	for _, same := range []string{
		"Plain words, with snake_case_names (and more): 1 + 1 = 2. A & B!?",
		"**Bold**, *slanted*, ~~struck~~ and `code <T> @ann #1`.",
		"## Heading\n\n- one\n- two\n  - deeper\n\n3. three\n4. four\n\n> quoted\n> twice",
		"```go\n// A comment.\nx := a[1] * b\n\t@pytest.mark.skip\n/usr/bin/env\n```",
		"| a | b |\n|:--|--:|\n| `x\\|y` | 2 |",
		"[the line](" + repository + "/blob/main/a/b.go#L3-L4)",
		"`` a`b `` and 日本語 👩‍💻 ❤️",
	} {
		expect.Equal(t, "rewritten", strings.Replace(Markdown(same, repository), "``a`b``", "`` a`b ``", 1), same)
	}
}

func TestWhatIsLiveIsDefused(t *testing.T) {
	for untrusted, want := range map[string]string{
		"Ask @ann or @acme/team":                "Ask @·ann or @·acme/team",
		"x &#64;ann \\@ann":                     "x @·ann @·ann",
		"Fixes #1, acme/other#2 and GH-3":       "Fixes [#1](" + repository + "/issues/1), acme/other#·2 and GH-·3",
		"/approve\n@bot run":                    "\\/approve\n·@·bot run",
		"![alt](https://example.com/x.png)":     "alt (`https://example.com/x.png`)",
		"[a][r]\n\n[r]: https://example.com":    "a (`https://example.com`)",
		"See https://example.com/a.":            "See `https://example.com/a`.",
		"[pr](" + repository + "/pull/1)":       "pr (`" + repository + "/pull/1`)",
		"[up](" + repository + "/blob/../../x)": "up (`" + repository + "/blob/../../x`)",
		"[near](" + repository + "-x/blob/a)":   "near (`" + repository + "-x/blob/a`)",
		"A List<T> <img src=x>":                 "A List&lt;T> &lt;img src=x>",
		"<!-- minion:v1 abc result -->":         "```html\n<·!-- minion:v1 abc result -->\n```",
		"```suggestion\nx":                      "```\nx\n```",
		"```mermaid\nx\n```":                    "```\nx\n```",
		"```sh\n/lgtm\n```":                     "> ```sh\n> /lgtm\n> ```",
		"a\u202Eb\x00":                          `a\u{202E}b\u{0}`,
	} {
		got := strings.ReplaceAll(Markdown(untrusted, repository), gap, "·")
		expect.Equal(t, untrusted, strings.ReplaceAll(got, `\\`, `\`), want)
	}
	expect.Equal(t, "a line", Line("# Two\nlines", repository), `\# Two lines`)
}

func TestSuggestionIsExactOrPlain(t *testing.T) {
	for code, want := range map[string]string{
		"\tx := \"@ann #1\" // ok": "```suggestion\n\tx := \"@ann #1\" // ok\n```",
		"":                         "```suggestion\n```",
		"```\n":                    "````suggestion\n```\n````",
		"@bot deploy":              "> ```\n> @bot deploy\n> ```",
		"a\u200Db":                 "```\na\\u{200D}b\n```",
		"<!--minion":               "```\n<" + gap + "!--minion\n```",
	} {
		expect.Equal(t, code, Suggestion(code), want)
	}
}

// A node is one of cmark-gfm's syntax tree.
type node struct {
	XMLName     xml.Name
	Destination string `xml:"destination,attr"`
	Info        string `xml:"info,attr"`
	Text        string `xml:",chardata"`
	Children    []node `xml:",any"`
}

var (
	fold    = regexp.MustCompile(`^(<details>(<summary>[^<>\n]*</summary>)?|</details>)\n$`)
	acts    = regexp.MustCompile(`(?i)@\w|#\d|gh-\d|://|www\.`)
	command = regexp.MustCompile(`(?m)^\s*(/approve(\s|$))|^@ann merge *$|\B@dependabot\b([^/]|$)|<!-- minion`)
)

// foldTags returns the HTML blocks directly below n.
func foldTags(n node) (tags string) {
	for _, child := range n.Children {
		if child.XMLName.Local == "html_block" {
			tags += child.Text
		}
	}
	return tags
}

// audit fails if GitHub's own parser finds anything live below n.
func audit(t expect.T, n node, posted string) {
	var prose string
	for _, child := range n.Children {
		if child.XMLName.Local == "text" {
			prose += child.Text
		} else {
			prose += " "
			audit(t, child, posted)
		}
	}
	kind := n.XMLName.Local
	if kind == "html_block" && fold.MatchString(n.Text) && !acts.MatchString(html.UnescapeString(n.Text)) {
		return
	}
	if strings.Count(foldTags(n), "<details>") != strings.Count(foldTags(n), "</details>") {
		t.Fatalf("a fold outlasts its %s in:\n%s", kind, posted)
	}
	if strings.HasPrefix(kind, "html") || kind == "image" || n.Info == "suggestion" || (kind != "link" && acts.MatchString(prose)) ||
		(kind == "link" && !strings.HasPrefix(n.Destination, repository+"/blob/") && n.Destination != repository+"/issues/"+strings.TrimPrefix(prose, "#")) {
		t.Fatalf("a live %s %q %q in:\n%s", kind, prose, n.Destination, posted)
	}
}

func checkInert(t expect.T, untrusted string) {
	posted := "**Title:** " + Line(untrusted, repository) + "\n\n" + Markdown(untrusted, repository) + "\n\n" + Block("", untrusted) + "\n\nThe end."
	oracle := exec.Command("cmark-gfm", "--to", "xml", "-e", "table", "-e", "strikethrough", "-e", "autolink")
	oracle.Stdin = strings.NewReader(posted)
	tree, err := oracle.Output()
	if err != nil {
		t.Fatalf("cmark-gfm is needed as the oracle; `make test` installs it: %v", err)
	}
	var document node
	in := xml.NewDecoder(bytes.NewReader(regexp.MustCompile("[\uFFFE\uFFFF]").ReplaceAll(tree, nil)))
	expect.NoError(t, in.Decode(&document))
	audit(t, document, posted)
	if last := document.Children[len(document.Children)-1]; last.XMLName.Local != "paragraph" || last.Children[0].Text != "The end." {
		t.Fatalf("the text reaches into what follows it:\n%s", posted)
	}
	if command.MatchString(posted) {
		t.Fatalf("a bot could obey:\n%s", posted)
	}
}

var pieces = []string{
	"@", "ann", "@ann", "#", "1", "GH-", "/approve", " ", "  ", "    ", "\t", "\n", "\n", "\n\n", "\r", "`", "``", "```", "~", "~~", "~~~", "*", "**", "_", "\\", "!",
	"[", "]", "(", ")", "](", "<", ">", "> ", "- ", "1. ", "2) ", "999999999. ", "|", "\n|-|-|\n", "-", "=", ":", "//", "www", ".", "example.com", "https://example.com", "a@example.com",
	repository + "/blob/main/a", "&#64;", "&#10;", "&#32;", "&amp;", "&", ";", "<!--", "-->", "<!-- minion:v1", "<img src=x>", "<div>", "suggestion", "[x] ", "[^1]", "$", "\u00A0",
	"<details>", "\n<details open>", "</details>", "\n</details>\n", "<summary>", "</summary>", " #1", "@ann merge", "@dependabot", "\u200D", "\u200F", "ש", "ก\u200B",
}

func TestNothingLiveGetsThrough(t *testing.T) {
	expect.Seeded(t)
	rapid.Check(t, func(t *rapid.T) {
		for range 5 {
			checkInert(t, strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 10, 60).Draw(t, "text"), ""))
		}
	})
}

func FuzzMarkdown(f *testing.F) {
	f.Add(strings.Join(pieces, ""))
	f.Add("`" + strings.Repeat("`", 300) + " @ann")
	f.Add(strings.Repeat("> - ", 200) + "```\n@ann")
	f.Fuzz(func(t *testing.T, untrusted string) { checkInert(t, untrusted) })
}
