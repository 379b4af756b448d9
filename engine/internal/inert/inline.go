package inert

import (
	"html"
	"regexp"
	"strings"
	"unicode"

	"github.com/yuin/goldmark/ast"
	gfm "github.com/yuin/goldmark/extension/ast"

	"github.com/minion-appliance/minion/internal/text"
)

// An inline gathers one block's text. Literal text is held until markup
// follows, so that pieces which meet are judged together.
type inline struct {
	out, held  strings.Builder
	repository string
	newline    string
	inTable    bool
	inLink     bool
}

func (w rewriter) inline(block ast.Node, newline string, inTable bool) string {
	out := inline{repository: w.repository, newline: newline, inTable: inTable}
	w.children(&out, block)
	return out.String()
}

func (w rewriter) children(out *inline, parent ast.Node) {
	for node := parent.FirstChild(); node != nil; node = node.NextSibling() {
		w.span(out, node)
	}
}

func (w rewriter) span(out *inline, node ast.Node) {
	around := func(marker string) {
		out.markup(marker)
		w.children(out, node)
		out.markup(marker)
	}
	switch n := node.(type) {
	case *ast.Text:
		out.literal(unescape(string(n.Value(w.source))))
		if n.SoftLineBreak() || n.HardLineBreak() {
			out.lineBreak()
		}
	case *ast.String:
		out.literal(string(n.Value))
	case *ast.RawHTML:
		out.literal(string(n.Segments.Value(w.source))) // shown, since it is mostly a type such as List<T>
	case *ast.CodeSpan:
		var code strings.Builder
		for part := n.FirstChild(); part != nil; part = part.NextSibling() {
			if t, ok := part.(*ast.Text); ok {
				code.Write(t.Value(w.source))
			}
		}
		if out.inTable {
			out.code(strings.ReplaceAll(code.String(), `\|`, "|"))
		} else {
			out.code(code.String())
		}
	case *ast.Emphasis:
		around(strings.Repeat("*", n.Level))
	case *gfm.Strikethrough:
		around("~~")
	case *gfm.TaskCheckBox:
		out.literal(map[bool]string{true: "☑ ", false: "☐ "}[n.IsChecked])
	case *ast.AutoLink:
		if address := string(n.Label(w.source)); w.mayLink(out, address) {
			out.markup("<" + address + ">")
		} else {
			out.code(address)
		}
	case *ast.Link:
		w.link(out, n, w.address(n.Destination))
	case *ast.Image:
		w.deadLink(out, n, w.address(n.Destination))
	default:
		w.children(out, n)
	}
}

// address returns a link's destination, or "" if there is no more room for it.
func (w rewriter) address(destination []byte) string {
	if len(destination) > *w.addressRoom {
		return ""
	}
	*w.addressRoom -= len(destination)
	return string(destination)
}

// codePage matches what may follow the repository's URL in a link with a label of the writer's choice.
var codePage = regexp.MustCompile(`^/(blob|tree|blame|commit)(/\.?[\w+~-][\w.+~-]*)+(#[\w-]+)?$`)

func (w rewriter) mayLink(out *inline, address string) bool {
	page, within := strings.CutPrefix(address, w.repository)
	return within && w.repository != "" && codePage.MatchString(page) && !out.inLink
}

func (w rewriter) link(out *inline, node ast.Node, address string) {
	if number, ok := strings.CutPrefix(address, w.repository+issuesPath); ok && w.label(node) == "#"+number {
		w.children(out, node) // which makes the same link again
		return
	}
	if !w.mayLink(out, address) {
		w.deadLink(out, node, address)
		return
	}
	out.markup("[")
	out.inLink = true
	w.children(out, node)
	out.markup("](" + address + ")")
	out.inLink = false
}

// label returns a link's text if that is all it has, or else "".
func (w rewriter) label(link ast.Node) string {
	if only, ok := link.FirstChild().(*ast.Text); ok && link.ChildCount() == 1 {
		return string(only.Value(w.source))
	}
	return ""
}

// deadLink shows where a link went, as code.
func (w rewriter) deadLink(out *inline, node ast.Node, address string) {
	w.children(out, node)
	if address != "" {
		out.literal(" (")
		out.code(address)
		out.literal(")")
	}
}

var escaped = regexp.MustCompile(`\\[[:punct:]]|&#?\w{1,32};`)

func unescape(source string) string {
	return escaped.ReplaceAllStringFunc(source, func(match string) string {
		if match[0] == '\\' {
			return match[1:]
		}
		return text.Visible(html.UnescapeString(match))
	})
}

var oneLine = strings.NewReplacer("\n", " ", "\t", " ")

func (i *inline) literal(s string) { i.held.WriteString(oneLine.Replace(s)) }

func (i *inline) lineBreak() {
	if i.newline == " " {
		i.literal(" ")
		return
	}
	if i.flush(); !i.atLineStart() {
		i.out.WriteString("\n")
	}
}

func (i *inline) code(s string) {
	span := Code(s)
	if !strings.HasPrefix(span, "`") {
		i.literal(span)
		return
	}
	if i.inTable {
		span = strings.ReplaceAll(span, "|", `\|`)
	}
	i.markup(span)
}

// markup adds syntax of our own. Two runs of backticks or tildes that touched
// would be read as one longer run, and close nothing.
func (i *inline) markup(s string) {
	i.flush()
	if strings.ContainsAny(s[:1], "`~") && strings.HasSuffix(i.out.String(), s[:1]) {
		i.out.WriteString(gap)
	}
	i.out.WriteString(s)
}

func (i *inline) atLineStart() bool {
	return i.out.Len() == 0 || strings.HasSuffix(i.out.String(), "\n")
}

var (
	// live matches, as its first group, the start of a mention, a reference or
	// an address. At the end of a run, what follows is not known yet.
	live = regexp.MustCompile(`(?i)(@)|(#|gh-)(?:\d|$)|(:)//|(www)\.`)
	// syntax matches what Markdown could take as markup within a line. An
	// underscore within a word is matched only in order to be left alone.
	syntax = regexp.MustCompile("[\\pL\\pN](?:_+[\\pL\\pN])+|[\\\\`*_\\[\\]|~$<]|&[#\\w]|!$")
	// opener matches what could start a block, or a command to a bot.
	opener = regexp.MustCompile(`^(\d*)([-+=#>/:.)])`)
)

// reference matches an issue's number as its first group, unless it is part of a word or follows another repository's name.
var reference = regexp.MustCompile(`(?:^|[^\w/&#@.-])#([1-9]\d{0,6})\b`)

const issuesPath = "/issues/"

// flush writes the held text. A reference becomes a link, which GitHub does not take as the object of "fixes".
func (i *inline) flush() {
	run, done := i.held.String(), 0
	i.held.Reset()
	if i.repository != "" && !i.inLink {
		for _, at := range reference.FindAllStringSubmatchIndex(run, -1) {
			number := run[at[2]:at[3]]
			i.escape(run[done : at[2]-len("#")])
			i.out.WriteString("[#" + number + "](" + i.repository + issuesPath + number + ")")
			done = at[3]
		}
	}
	i.escape(run[done:])
}

// breakLive puts a gap in each mention, reference and address.
func breakLive(run string) string {
	return live.ReplaceAllStringFunc(run, func(match string) string {
		head := strings.Join(live.FindStringSubmatch(match)[1:], "")
		return head + gap + match[len(head):]
	})
}

// escape writes run so that it is only text.
func (i *inline) escape(run string) {
	if run == "" {
		return
	}
	run = syntax.ReplaceAllStringFunc(breakLive(run), func(match string) string {
		switch {
		case match == "<":
			return "&lt;"
		case match[0] == '&':
			return "&amp;" + strings.Replace(match[1:], "_", `\_`, 1)
		case len(match) > 1:
			return match
		}
		return `\` + match
	})
	if i.atLineStart() {
		run = opener.ReplaceAllString(strings.TrimLeftFunc(run, unicode.IsSpace), `$1\$2`)
		if strings.HasPrefix(run, "@") {
			run = gap + run
		}
	}
	i.out.WriteString(run)
}

func (i *inline) String() string {
	i.flush()
	return strings.TrimRight(i.out.String(), " \n")
}
