package inert

import (
	"bytes"
	"html"
	"regexp"
	"slices"
	"strings"

	"github.com/yuin/goldmark/ast"
	gmtext "github.com/yuin/goldmark/text"

	"github.com/minion-appliance/minion/engine/internal/markdown"
	"github.com/minion-appliance/minion/internal/text"
)

const foldStart, foldEnd = "<details>", "</details>"

var (
	foldTag = regexp.MustCompile(`(?i)<(/?(?:details|summary))(?:\s[^<>]*)?>`)
	// styleTag matches the tags with which people dress a summary.
	styleTag = regexp.MustCompile(`(?i)</?(?:b|strong|i|em|code|h[1-6])>`)
)

// A sequence gathers the blocks of one container. Each fold that starts in it also ends in it.
type sequence struct {
	blocks []string
	folds  int // that are open
}

func (s *sequence) add(block string) {
	if block != "" {
		s.blocks = append(s.blocks, block)
	}
}

// justOpened reports whether the last block starts a fold, and has no summary yet.
func (s *sequence) justOpened() bool {
	return len(s.blocks) > 0 && s.blocks[len(s.blocks)-1] == foldStart
}

func (s *sequence) openFold() {
	if s.folds < maxDepth {
		s.folds++
		s.add(foldStart)
	}
}

func (s *sequence) closeFold() {
	if s.folds > 0 {
		s.folds--
		s.add(foldEnd)
	}
}

func (s *sequence) String() string {
	for s.folds > 0 {
		s.closeFold()
	}
	return strings.Join(s.blocks, "\n\n")
}

// isFold reports whether an HTML block starts with a tag of a fold.
func isFold(markup string) bool {
	at := foldTag.FindStringIndex(markup)
	return at != nil && strings.TrimSpace(markup[:at[0]]) == ""
}

// fold writes the tags of folds anew, without attributes. What is between them is Markdown.
func (w rewriter) fold(out *sequence, markup string, depth int) {
	tags := foldTag.FindAllStringSubmatchIndex(markup, -1)
	for i, at := range tags {
		following := markup[at[1]:]
		if i+1 < len(tags) {
			following = markup[at[1]:tags[i+1][0]]
		}
		switch name := strings.ToLower(markup[at[2]:at[3]]); {
		case name == "details":
			out.openFold()
		case name == "/details":
			out.closeFold()
		case name == "summary" && out.justOpened():
			out.blocks[len(out.blocks)-1] += "<summary>" + summary(following) + "</summary>"
			continue
		}
		if following = strings.TrimSpace(following); following != "" {
			inner := w
			inner.source = []byte(following)
			out.add(inner.blocks(markdown.Parse(inner.source), depth))
		}
	}
}

// summary is plain text, since GitHub reads no Markdown there.
func summary(markup string) string {
	plain := text.VisibleProse(html.UnescapeString(styleTag.ReplaceAllString(markup, "")))
	return html.EscapeString(breakLive(strings.Join(strings.Fields(plain), " ")))
}

// cutFoldEnd takes a fold's closing tag off the end of a paragraph, and reports whether there was one.
func (w rewriter) cutFoldEnd(block ast.Node) bool {
	tag, ok := block.LastChild().(*ast.RawHTML)
	if !ok || !strings.EqualFold(string(tag.Segments.Value(w.source)), foldEnd) {
		return false
	}
	block.RemoveChild(block, tag)
	return true
}

// maxFenceRepairs bounds how often one text is parsed again for [fenceInFold].
const maxFenceRepairs = 5

// fenceInFold returns where the first code fence starts that lacks a blank line after the tags of its fold, or -1.
// Such a fence is part of the HTML, which ends at a blank line in the code; the closing fence then opens a new block.
func fenceInFold(document ast.Node, source []byte) int {
	for node := document.FirstChild(); node != nil; node = node.NextSibling() {
		block, isHTML := node.(*ast.HTMLBlock)
		if !isHTML || !isFold(string(block.Lines().Value(source))) {
			continue
		}
		fences := slices.DeleteFunc(slices.Clone(block.Lines().Sliced(0, block.Lines().Len())), func(line gmtext.Segment) bool {
			return !bytes.HasPrefix(line.Value(source), []byte("```"))
		})
		if len(fences)%2 == 1 {
			return fences[len(fences)-1].Start
		}
	}
	return -1
}
