package markdown

import (
	"bytes"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

const (
	// maxDepth bounds the nesting of blocks. A list and its item count as two.
	maxDepth = 40
	// maxMarks bounds the brackets, emphasis marks and bare addresses of one paragraph or cell.
	maxMarks = 500
	// maxDefinitionLines is where a run of link definitions is split into paragraphs.
	maxDefinitionLines = 100
)

// shallow opens no list or quote below maxDepth.
type shallow struct{ parser.BlockParser }

func (s shallow) Open(parent ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
	depth := 0
	for above := parent; above != nil; above = above.Parent() {
		depth++
	}
	if depth > maxDepth {
		return nil, parser.NoChildren
	}
	return s.BlockParser.Open(parent, reader, pc)
}

// definitionSplitter starts a new paragraph within a long run of link
// definitions, since the parser goes through all of a paragraph for each.
type definitionSplitter struct{ parser.BlockParser }

func (definitionSplitter) Trigger() []byte             { return []byte{'['} }
func (definitionSplitter) CanInterruptParagraph() bool { return true }
func (definitionSplitter) CanAcceptIndentedLine() bool { return true }

func (d definitionSplitter) Open(parent ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
	open, ok := pc.LastOpenedBlock().Node.(*ast.Paragraph)
	if !ok || open.Lines().Len() < maxDefinitionLines {
		return nil, parser.NoChildren
	}
	first := open.Lines().At(0)
	if start := reader.Source()[first.Start:min(first.Stop, first.Start+4)]; !bytes.Contains(start, []byte("[")) {
		return nil, parser.NoChildren
	}
	return d.BlockParser.Open(parent, reader, pc)
}

// denseTables leaves a table as text if it would have more cells than bytes, which short rows under a wide header do.
type denseTables struct{ parser.ParagraphTransformer }

func (d denseTables) Transform(node *ast.Paragraph, reader text.Reader, pc parser.Context) {
	lines, columns, size := node.Lines(), 0, 0
	for i := range lines.Len() {
		segment := lines.At(i)
		line := segment.Value(reader.Source())
		size += len(line)
		if len(bytes.Trim(line, "|-: \t\r\n\v\f")) == 0 {
			columns = max(columns, bytes.Count(line, []byte("|"))+1)
		}
	}
	if columns > 0 && columns*lines.Len() <= size {
		d.ParagraphTransformer.Transform(node, reader, pc)
	}
}

// A blockState is what the inline parsers know of the block that they are in.
type blockState struct {
	block ast.Node
	marks int
	// lastRun has, for each length of a run of backticks, where the last such run starts. It is nil until it is needed.
	lastRun map[int]int
}

var stateKey = parser.NewContextKey()

func stateOf(block ast.Node, pc parser.Context) *blockState {
	state, _ := pc.Get(stateKey).(*blockState)
	if state == nil || state.block != block {
		state = &blockState{block: block}
		pc.Set(stateKey, state)
	}
	return state
}

// counted runs a parser that may go through the whole block, up to maxMarks times in one.
type counted struct{ parser.InlineParser }

func (c counted) Parse(block ast.Node, reader text.Reader, pc parser.Context) ast.Node {
	state := stateOf(block, pc)
	if state.marks >= maxMarks {
		return nil
	}
	state.marks++
	return c.InlineParser.Parse(block, reader, pc)
}

// tailAttribute holds the [text.Segment] of a link or an image from its closing bracket to its end.
const tailAttribute = "tail"

// links is the link parser, counted. It notes where each link's tail is.
type links struct{ parser.InlineParser }

func (l links) Parse(block ast.Node, reader text.Reader, pc parser.Context) ast.Node {
	_, before := reader.Position()
	node := counted(l).Parse(block, reader, pc)
	if node != nil && (node.Kind() == ast.KindLink || node.Kind() == ast.KindImage) {
		_, after := reader.Position()
		node.SetAttributeString(tailAttribute, text.NewSegment(before.Start, after.Start))
	}
	return node
}

func (l links) CloseBlock(block ast.Node, reader text.Reader, pc parser.Context) {
	l.InlineParser.(parser.CloseBlocker).CloseBlock(block, reader, pc)
}

// bareAddresses tries only the words that could be an address. Its parser is otherwise run at every space.
type bareAddresses struct{ parser.InlineParser }

func (b bareAddresses) Parse(block ast.Node, reader text.Reader, pc parser.Context) ast.Node {
	const lookahead = 66 // the trigger, the longest name of a mailbox, and its @
	line, _ := reader.PeekLine()
	word, _, _ := bytes.Cut(bytes.TrimPrefix(line[:min(len(line), lookahead)], []byte(" ")), []byte(" "))
	if !bytes.ContainsRune(word, '@') && !bytes.Contains(word, []byte("://")) && !bytes.Contains(word, []byte("www.")) {
		return nil
	}
	return b.InlineParser.Parse(block, reader, pc)
}

// codeSpans looks for the end of a code span only if there is one.
type codeSpans struct{ parser.InlineParser }

func (c codeSpans) Parse(block ast.Node, reader text.Reader, pc parser.Context) ast.Node {
	state := stateOf(block, pc)
	if state.lastRun == nil {
		state.lastRun = lastRuns(block.Lines(), reader.Source())
	}
	line, segment := reader.PeekLine()
	length := leadingBackticks(line)
	if state.lastRun[length] > segment.Start {
		return c.InlineParser.Parse(block, reader, pc)
	}
	reader.Advance(length)
	return ast.NewTextSegment(segment.WithStop(segment.Start + length))
}

func lastRuns(lines *text.Segments, source []byte) map[int]int {
	last := map[int]int{}
	for i := range lines.Len() {
		line := lines.At(i)
		for at := line.Start; at < line.Stop; at++ {
			if source[at] == '`' {
				length := leadingBackticks(source[at:line.Stop])
				last[length] = at
				at += length
			}
		}
	}
	return last
}

func leadingBackticks(line []byte) int { return len(line) - len(bytes.TrimLeft(line, "`")) }
