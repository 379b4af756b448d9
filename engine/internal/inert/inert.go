// Package inert makes untrusted Markdown safe to post under the bot's name.
//
// The text is parsed, and written anew from a short list of constructs with
// everything else escaped. Nothing is passed through because it looked harmless,
// so it does not matter whether GitHub would have parsed the original as we did.
package inert

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/yuin/goldmark/ast"
	gfm "github.com/yuin/goldmark/extension/ast"

	"github.com/minion-appliance/minion/engine/internal/markdown"
	"github.com/minion-appliance/minion/internal/text"
)

// gap breaks a pattern that GitHub would act on. It cannot be seen.
const gap = "\u200B"

// maxDepth bounds nesting, well below where parsers start to disagree.
const maxDepth = 8

// A rewriter writes one parsed document.
type rewriter struct {
	source     []byte
	repository string
	// addressRoom is how many more bytes of links' addresses may be written.
	// Without it, one long definition could be copied to each of many links.
	addressRoom *int
}

func parse(untrusted, repositoryURL string) (rewriter, ast.Node) {
	source := []byte(text.VisibleProse(untrusted))
	document := markdown.Parse(source)
	for range maxFenceRepairs {
		at := fenceInFold(document, source)
		if at < 0 {
			break
		}
		source = slices.Insert(source, at, '\n')
		document = markdown.Parse(source)
	}
	room := 16 * len(source)
	return rewriter{source, repositoryURL, &room}, document
}

// Markdown returns untrusted without live mentions, images, HTML other than
// folds, or lines that a bot would obey, and without links that leave the
// repository. The result is closed: it cannot affect a block that follows it.
func Markdown(untrusted, repositoryURL string) string {
	w, document := parse(untrusted, repositoryURL)
	return w.blocks(document, 0)
}

// ourGap matches a gap that follows ASCII. The original can have one only after a letter of a script that needs it.
var ourGap = regexp.MustCompile(`(^|[[:ascii:]])` + gap)

// Ungapped undoes the invisible part of Markdown's work, for text that will be made inert again.
func Ungapped(inert string) string { return ourGap.ReplaceAllString(inert, "$1") }

// Line is Markdown for text that has to stay within one line.
func Line(untrusted, repositoryURL string) string {
	w, document := parse(strings.Join(strings.Fields(untrusted), " "), repositoryURL)
	if first := document.FirstChild(); first != nil && first.Kind() == ast.KindParagraph {
		return w.inline(first, " ", false)
	}
	out := inline{repository: repositoryURL}
	out.literal(string(w.source))
	return out.String()
}

func (w rewriter) blocks(parent ast.Node, depth int) string {
	var out sequence
	for node := parent.FirstChild(); node != nil; node = node.NextSibling() {
		if raw, ok := node.(*ast.HTMLBlock); ok && isFold(w.markup(raw)) {
			w.fold(&out, w.markup(raw), depth)
			continue
		}
		endsFold := out.folds > 0 && w.cutFoldEnd(node)
		block := w.block(node, depth)
		if last := len(out.blocks) - 1; block != "" && last >= 0 && hugs(node) && !strings.HasPrefix(out.blocks[last], "<") {
			out.blocks[last] += "\n" + block
		} else {
			out.add(block)
		}
		if endsFold {
			out.closeFold()
		}
	}
	return out.String()
}

func (w rewriter) markup(block *ast.HTMLBlock) string {
	markup := string(block.Lines().Value(w.source))
	if block.HasClosure() {
		markup += string(block.ClosureLine.Value(w.source))
	}
	return markup
}

// hugs reports whether node is a sublist that can follow its item's text
// directly, which keeps a tight list tight.
func hugs(node ast.Node) bool {
	list, ok := node.(*ast.List)
	return ok && node.PreviousSibling().Kind() == ast.KindTextBlock && !list.IsOrdered() &&
		list.FirstChild().HasChildren() && list.FirstChild().FirstChild().Kind() == ast.KindTextBlock
}

func (w rewriter) block(node ast.Node, depth int) string {
	switch n := node.(type) {
	case *ast.Paragraph, *ast.TextBlock:
		return w.inline(n, "\n", false)
	case *ast.Heading:
		return strings.Repeat("#", n.Level) + " " + w.inline(n, " ", false)
	case *ast.ThematicBreak:
		return "___"
	case *ast.FencedCodeBlock:
		return Block(string(n.Language(w.source)), string(n.Lines().Value(w.source)))
	case *ast.CodeBlock:
		return Block("", string(n.Lines().Value(w.source)))
	case *ast.HTMLBlock:
		return Block("html", w.markup(n))
	case *gfm.Table:
		return w.table(n)
	case *ast.Blockquote:
		if depth < maxDepth {
			return prefix(w.blocks(n, depth+1), "> ", "> ")
		}
	case *ast.List:
		if depth < maxDepth {
			return w.list(n, depth+1)
		}
	}
	return w.blocks(node, depth)
}

func (w rewriter) list(list *ast.List, depth int) string {
	var items []string
	for item := list.FirstChild(); item != nil; item = item.NextSibling() {
		marker := "- "
		if list.IsOrdered() {
			marker = fmt.Sprintf("%d. ", min(list.Start, 1e6)+len(items)) // ten digits would be no marker
		}
		items = append(items, prefix(cmp.Or(w.blocks(item, depth), gap), marker, strings.Repeat(" ", len(marker))))
	}
	if list.IsTight {
		return strings.Join(items, "\n")
	}
	return strings.Join(items, "\n\n")
}

func (w rewriter) table(table *gfm.Table) string {
	var rows []string
	for row := table.FirstChild(); row != nil; row = row.NextSibling() {
		var cells []string
		for cell := row.FirstChild(); cell != nil; cell = cell.NextSibling() {
			cells = append(cells, w.inline(cell, " ", true))
		}
		rows = append(rows, "| "+strings.Join(cells, " | ")+" |")
	}
	var rules []string
	for _, alignment := range table.Alignments {
		rules = append(rules, map[gfm.Alignment]string{gfm.AlignLeft: ":--", gfm.AlignCenter: ":-:", gfm.AlignRight: "--:", gfm.AlignNone: "---"}[alignment])
	}
	return strings.Join(slices.Insert(rows, 1, "|"+strings.Join(rules, "|")+"|"), "\n")
}

func prefix(block, first, rest string) string {
	return first + strings.ReplaceAll(block, "\n", "\n"+rest)
}

var (
	// hazard matches what code may not contain as it is: the start of a marker,
	// and a run of backticks that no fence is sure to outlast.
	hazard       = regexp.MustCompile("(?i)<!--\\s*minion|`{32}")
	backticks    = regexp.MustCompile("`+")
	languageName = regexp.MustCompile(`^[A-Za-z0-9+#._-]{1,30}$`)
	// rendered are the languages that GitHub acts on rather than highlights.
	rendered = regexp.MustCompile(`(?i)suggestion|mermaid|math|geojson|topojson|stl`)
)

func defuse(code string) string {
	return hazard.ReplaceAllStringFunc(breakBotNames(text.Visible(code)), func(match string) string {
		if match[0] == '<' {
			return "<" + gap + match[1:]
		}
		return match + gap
	})
}

// delimiter is a run of at least least backticks that code does not contain.
func delimiter(code string, least int) string {
	for _, run := range backticks.FindAllString(code, -1) {
		least = max(least, len(run)+1)
	}
	return strings.Repeat("`", least)
}

func fenced(info, code string) string {
	if code != "" && !strings.HasSuffix(code, "\n") {
		code += "\n"
	}
	fence := delimiter(code, 3)
	return fence + info + "\n" + code + fence
}

// Block returns untrusted as a code block. One that holds a line that a bot
// could obey is put in a quote, which changes the raw lines and not the code.
func Block(language, untrusted string) string {
	if !languageName.MatchString(language) || rendered.MatchString(language) {
		language = ""
	}
	block := fenced(language, defuse(untrusted))
	if obeyed(untrusted) {
		return prefix(block, "> ", "> ")
	}
	return block
}

// CanSuggest reports whether code can be posted exactly as it is, and hides nothing.
func CanSuggest(code string) bool {
	return defuse(code) == code && !obeyed(code)
}

// Suggestion returns code as a change that can be committed with one click, or
// else as a plain block.
func Suggestion(code string) string {
	if !CanSuggest(code) {
		return Block("", code)
	}
	return fenced("suggestion", code)
}

// Code returns untrusted as a code span.
func Code(untrusted string) string {
	code := defuse(strings.ReplaceAll(untrusted, "\n", " "))
	if strings.TrimSpace(code) == "" {
		return code
	}
	quote := delimiter(code, 1)
	if strings.Trim(code, "` ") != code {
		code = " " + code + " "
	}
	return quote + code + quote
}
