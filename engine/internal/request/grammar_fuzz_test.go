package request

import (
	"encoding/xml"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
)

var (
	lineEnding = regexp.MustCompile(`\r\n|\r|\n`)
	// Letter case is spelt out, since (?i) would take the Kelvin sign for a K.
	commandLine = regexp.MustCompile(`^[ \t]*@[kK][iI][tT][ \t]+([rR][eE][vV][iI][eE][wW]|[fF][iI][xX])[ \t]*$`)
	blockTag    = regexp.MustCompile(`<document[^>]*>\s*(<[^/][^>]*>)`)
)

// firstBlock is the kind and the first line of the block that GitHub's own parser finds first.
func firstBlock(t *testing.T, body string) (kind string, line int) {
	// The table extension is off: it reports no position for a paragraph that a table follows.
	oracle := exec.Command("cmark-gfm", "--to", "xml", "--sourcepos")
	oracle.Stdin = strings.NewReader(body)
	tree, err := oracle.Output()
	if err != nil {
		t.Fatalf("cmark-gfm is needed as the oracle; `make test` installs it: %v", err)
	}
	tag := blockTag.FindSubmatch(tree)
	if tag == nil {
		return "", 0
	}
	token, err := xml.NewDecoder(strings.NewReader(string(tag[1]))).Token()
	expect.NoError(t, err)
	element := token.(xml.StartElement)
	_, err = fmt.Sscanf(element.Attr[0].Value, "%d:", &line)
	expect.NoError(t, err)
	return element.Name.Local, line
}

// FuzzParse holds that a command is taken exactly when GitHub shows it as the
// opening line of prose, and no later line is one.
func FuzzParse(f *testing.F) {
	for _, before := range []string{"", " \t\r\n\n   ", "    ", " \t", "> ", "> quote\n", "- ", "# ", "```\n", "<!--\n", "a <!--\n", "\u00A0\n", "\uFEFF", "\f\n", "[a]: b\n", "\r"} {
		f.Add(before + "@kit review")
	}
	for _, after := range []string{" now", "\u00A0", "\x00", "\n---", "\n|-|", "\rnotes\r\n", "\n> @kit fix", "\n```\n@KIT\tFix\n```", "\n<!--\r@kit fix", "\n@\u212Ait fix", "\n\xff"} {
		f.Add("@Kit  review" + after)
	}
	f.Fuzz(func(t *testing.T, body string) {
		command, notes, denied := Parse(body, "Kit", []string{"review", "fix"})
		lines := lineEnding.Split(body, -1)
		var commands []int
		for i, line := range lines {
			if commandLine.MatchString(line) {
				commands = append(commands, i)
			}
		}
		// A link definition makes no block, and yet is a line.
		opens := len(commands) > 0 && strings.Trim(strings.Join(lines[:commands[0]], ""), " \t") == ""
		if opens {
			kind, line := firstBlock(t, body)
			opens = (kind == "paragraph" || kind == "heading") && line == commands[0]+1 // an underline makes a heading
		}
		switch {
		case !opens:
			expect.Equal(t, "what was taken", command+notes, "")
			expect.Equal(t, "it is denied for its first line", denied == NotACommand || denied == NotEnabled, true)
		case len(commands) > 1:
			expect.Equal(t, "the result", []string{command, notes, string(denied)}, []string{"", "", string(Ambiguous)})
		default:
			word := strings.ToLower(commandLine.FindStringSubmatch(lines[commands[0]])[1])
			rest := strings.TrimSpace(strings.Join(lines[commands[0]+1:], "\n"))
			expect.Equal(t, "the result", []string{command, notes, string(denied)}, []string{word, rest, ""})
			expect.Equal(t, "it is a mention", Mentions(body, "Kit"), true)
		}
	})
}
