package markdown

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/yuin/goldmark/ast"
	tables "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Shown returns source without what GitHub's page does not show of it: HTML
// comments and attributes, unused link definitions, the titles of links, the
// descriptions of images, cells beyond a table's columns, and what follows a
// fence's language. Addresses stay, and so does all code.
func Shown(source string) string {
	h := hider{source: []byte(lineEnds.Replace(source)), used: map[string]bool{}, commentFrom: -1}
	_ = ast.Walk(Parse(h.source), h.visit) // visit returns no error
	if h.commentFrom >= 0 {
		h.cut(h.commentFrom, len(h.source), "")
	}
	for _, definition := range h.definitions {
		h.define(definition)
	}
	slices.SortStableFunc(h.edits, func(a, b edit) int { return cmp.Compare(a.start, b.start) })
	var out strings.Builder
	at := 0
	for _, e := range h.edits {
		if e.start >= at {
			out.Write(h.source[at:e.start])
			out.WriteString(e.with)
		}
		at = max(at, e.stop)
	}
	out.Write(h.source[at:])
	return out.String()
}

// An edit replaces a part of the source.
type edit struct {
	start, stop int
	with        string
}

// A hider collects the edits that take the hidden parts out of a document.
type hider struct {
	source      []byte
	edits       []edit
	definitions []*ast.LinkReferenceDefinition
	used        map[string]bool // the labels that links refer to
	commentFrom int             // where an HTML comment that is still open starts, or -1
}

func (h *hider) cut(start, stop int, with string) { h.edits = append(h.edits, edit{start, stop, with}) }

func (h *hider) visit(node ast.Node, entering bool) (ast.WalkStatus, error) {
	if !entering {
		return ast.WalkContinue, nil
	}
	switch n := node.(type) {
	case *ast.HTMLBlock:
		start, stop := extent(n.Lines())
		h.html(start, max(stop, n.ClosureLine.Stop))
	case *ast.RawHTML:
		h.html(extent(n.Segments))
	case *ast.LinkReferenceDefinition:
		h.definitions = append(h.definitions, n)
	case *ast.Link:
		h.link(n, n.Reference, n.Destination, n.Title)
	case *ast.Image:
		h.cut(n.Pos()+len("!["), tail(n).Start, "")
		h.link(n, n.Reference, n.Destination, n.Title)
		return ast.WalkSkipChildren, nil
	case *ast.FencedCodeBlock:
		if n.Info != nil {
			h.cut(n.Info.Segment.Start+len(n.Language(h.source)), n.Info.Segment.Stop, "")
		}
	case *tables.TableRow:
		h.extraCells(n)
	}
	return ast.WalkContinue, nil
}

func extent(lines *text.Segments) (start, stop int) {
	if lines.Len() == 0 {
		return 0, 0
	}
	return lines.At(0).Start, lines.At(lines.Len() - 1).Stop
}

func tail(link ast.Node) text.Segment {
	attribute, _ := link.AttributeString(tailAttribute)
	segment, _ := attribute.(text.Segment)
	return segment
}

func (h *hider) link(node ast.Node, reference *ast.ReferenceLink, destination, title []byte) {
	if reference != nil {
		h.used[util.ToLinkReference(reference.Value)] = true
	} else if len(title) > 0 {
		h.cut(tail(node).Start, tail(node).Stop, "]("+string(destination)+")")
	}
}

// define keeps the address of the first definition of a label that is used.
func (h *hider) define(definition *ast.LinkReferenceDefinition) {
	label, kept := util.ToLinkReference(definition.Label), ""
	if h.used[label] {
		kept = "[" + string(definition.Label) + "]: " + string(definition.Destination)
		delete(h.used, label)
	}
	start, stop := extent(definition.Lines())
	h.cut(start, stop, kept)
}

func (h *hider) extraCells(row *tables.TableRow) {
	last := row.LastChild()
	if last == nil || last.Lines().Len() == 0 {
		return
	}
	_, stop := extent(last.Lines())
	rest, _, _ := bytes.Cut(h.source[stop:], []byte("\n"))
	if len(bytes.Trim(rest, "| \t")) > 0 {
		h.cut(stop, stop+len(rest), " |")
	}
}

var (
	// markup matches a comment, which may be left open; what a browser takes for one; or a tag with attributes.
	markup = regexp.MustCompile(`(?s)<!--(?:-?>|.*?(?:--!?>|$))|<[!?][^>]*>?|<(/?[A-Za-z][\w:-]*)\s(?:"[^"]*"|'[^']*'|[^"'<>])*>`)
	// address matches an attribute that a reader can follow.
	address = regexp.MustCompile(`(?i)\s(?:href|src)=(?:"[^"\s]*"|'[^'\s]*')`)
	// escapedTag matches the names of the tags that GitHub shows as text.
	escapedTag = regexp.MustCompile(`(?i)^/?(?:title|textarea|style|xmp|iframe|noembed|noframes|script|plaintext)$`)
)

// html hides what a browser would of some raw HTML. A comment that it leaves open runs on until other raw HTML closes it.
func (h *hider) html(start, stop int) {
	if h.commentFrom >= 0 {
		end := bytes.Index(h.source[start:stop], []byte("-->"))
		if end < 0 {
			return
		}
		start += end + len("-->")
		h.cut(h.commentFrom, start, "")
		h.commentFrom = -1
	}
	raw := h.source[start:stop]
	for _, at := range markup.FindAllSubmatchIndex(raw, -1) {
		found := raw[at[0]:at[1]]
		switch isTag := at[2] >= 0; {
		case isTag && escapedTag.Match(raw[at[2]:at[3]]):
		case isTag:
			h.cut(start+at[3], start+at[1], string(address.Find(found))+">")
		case bytes.HasPrefix(found, []byte("<!--")) && !bytes.HasSuffix(found, []byte("-->")) && !bytes.HasSuffix(found, []byte("--!>")):
			h.commentFrom = start + at[0]
		default:
			h.cut(start+at[0], start+at[1], "")
		}
	}
}
