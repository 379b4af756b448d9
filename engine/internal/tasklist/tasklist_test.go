package tasklist

import (
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
)

func open(l List) (texts []string) {
	for _, at := range l.Open() {
		texts = append(texts, l.Items[at].Text)
	}
	return texts
}

func TestListsAsPeopleWriteThem(t *testing.T) {
	for name, markdown := range map[string]string{
		"dashes": "- [ ] a\n- [ ] b", "stars and pluses": "* [ ] a\n+ [ ] b\n", "numbers": "1. [ ] a\n2) [ ] b",
		"ticked": "- [X] x\n- [ ] a\n- [x] y\n- [ ] b", "loose": "Intro\n\n- [ ] a\n\n  More of it.\n\n- [ ]   b  \n",
		"tabs": "-\t[ ] a\n-\t[ ]\tb", "a mark of byte order": "\uFEFF- [ ] a\n- [ ] b",
		"in a fence": "- [ ] a\n```\n- [ ] x\n```\n- [ ] b", "after a fence": "~~~md\n- [ ] x\n~~~\n- [ ] a\n- [ ] b",
		"an open fence": "- [ ] a\n- [ ] b\n\n```\n- [ ] x", "indented code": "Text\n\n    - [ ] x\n\n- [ ] a\n- [ ] b",
		"hidden or quoted": "<!--\n- [ ] x\n-->\n> - [ ] y\n\n- [ ] a\n- [ ] b", "below a plain item": "- Plain\n  - [ ] a\n    - more\n- [ ] b",
		"no boxes": "[ ] x\n\n- [] x\n- [ ]\n- [ ]x\n- [ ] a\n- [ ] b", "in details": "<details>\n\n- [ ] a\n\n</details>\n\n- [ ] b",
	} {
		for _, ending := range []string{"\n", "\r\n", "\r"} {
			written := strings.ReplaceAll(markdown, "\n", ending)
			l := Parse([]byte(written))
			expect.Equal(t, name, open(l), []string{"a", "b"})
			expect.Equal(t, name+", ticked", string(l.Tick(l.Open()[0]).Bytes()), strings.Replace(written, "[ ] a", "[x] a", 1))
		}
	}
}

func TestNoBreakSpaces(t *testing.T) {
	l := Parse([]byte("-\u00a0[\u00a0]\u00a0a\n- [ ] b"))
	expect.Equal(t, "before and after a tick", [][]string{open(l), open(Parse(l.Tick(0).Bytes()))}, [][]string{{"a", "b"}, {"b"}})
}

func TestGroupIsTickedWithItsLastItem(t *testing.T) {
	l := Parse([]byte("- [ ] API:\n  - [ ] read\n    and list\n  - [ ] write\n"))
	expect.Equal(t, "open", open(l), []string{"API: read and list", "API: write"})
	expect.Equal(t, "one", string(l.Tick(1).Bytes()), "- [ ] API:\n  - [x] read\n    and list\n  - [ ] write\n")
	expect.Equal(t, "both", open(l.Tick(1).Tick(2)), nil)
}

func TestAfterKnowsItemsByTheirText(t *testing.T) {
	edited, delivered := Parse([]byte("- [ ] new\n- [ ] same\n- [ ] same\n")), Parse([]byte("- [x] same\n- [x] gone\n"))
	expect.Equal(t, "the list", string(edited.After(delivered).Bytes()), "- [ ] new\n- [x] same\n- [ ] same\n")
}

func FuzzTick(f *testing.F) {
	f.Add("- [ ] a\n  1. [ ] b\n\t- [X] c\n```\n- [ ]")
	f.Fuzz(func(t *testing.T, markdown string) {
		l := Parse([]byte(markdown))
		for len(l.Open()) > 0 {
			l = l.Tick(l.Open()[0])
		}
		expect.Equal(t, "what is left", open(Parse(l.Bytes())), nil)
		expect.Equal(t, "the length", len(l.Bytes()), len(markdown))
	})
}
