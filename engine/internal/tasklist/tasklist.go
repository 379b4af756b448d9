// Package tasklist reads the task lists of Markdown, as GitHub shows them. It does no I/O.
package tasklist

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/yuin/goldmark/ast"
	boxes "github.com/yuin/goldmark/extension/ast"

	"github.com/minion-appliance/minion/engine/internal/markdown"
	"github.com/minion-appliance/minion/internal/text"
)

// maxGroupBytes bounds what each item repeats of the items that it is nested in.
const maxGroupBytes = 1000

// An Item is one line with a box.
type Item struct {
	// Text is its first paragraph, after those of the items that it is nested in.
	Text string
	Done bool

	box    int // the offset of what is between the brackets
	parent int // -1 for none
}

// A List is a document's items, in order.
type List struct {
	Items  []Item
	source []byte
}

// plain mends what a copy from a web page or an old editor leaves, and moves no byte.
var plain = strings.NewReplacer("[\u00a0]", "[ ] ", "\u00a0", "  ", "\r\n", "\r\n", "\r", "\n")

// Parse leaves out what is in code, in an HTML comment or in a quote.
func Parse(source []byte) List {
	l := List{source: source}
	body := []byte(plain.Replace(string(bytes.TrimPrefix(source, []byte("\uFEFF")))))
	var walk func(n ast.Node, parent int)
	walk = func(n ast.Node, parent int) {
		for child := n.FirstChild(); child != nil; child = child.NextSibling() {
			if item, ok := read(child, body); ok && n.Kind() == ast.KindListItem {
				if item.parent, item.box = parent, item.box+len(source)-len(body); parent >= 0 {
					item.Text = strings.TrimRight(text.Clip(l.Items[parent].Text, maxGroupBytes), ":.") + ": " + item.Text
				}
				parent, l.Items = len(l.Items), append(l.Items, item)
			} else if child.Kind() == ast.KindList || child.Kind() == ast.KindListItem {
				walk(child, parent)
			}
		}
	}
	walk(markdown.Parse(body), -1)
	return l
}

func read(block ast.Node, source []byte) (Item, bool) {
	box, ok := block.FirstChild().(*boxes.TaskCheckBox)
	if !ok || block.Kind() == ast.KindHeading {
		return Item{}, false
	}
	lines, start := block.Lines(), block.Lines().At(0).Start
	var words []string
	for i := range lines.Len() {
		words = append(words, strings.Fields(string(source[max(start+3, lines.At(i).Start):lines.At(i).Stop]))...)
	}
	// GitHub draws no box without a space and some text after it.
	return Item{Text: strings.Join(words, " "), Done: box.IsChecked, box: start + 1}, len(words) > 0 && source[start+3] <= ' '
}

// openBelow counts, for each item, the open items that are nested in it at any depth.
func (l List) openBelow() []int {
	below := make([]int, len(l.Items))
	for i, item := range slices.Backward(l.Items) {
		if item.parent < 0 {
			continue
		}
		below[item.parent] += below[i]
		if !item.Done {
			below[item.parent]++
		}
	}
	return below
}

// Open returns the places of the items that are to be done. An item with open
// ones below it only groups them.
func (l List) Open() (places []int) {
	for i, below := range l.openBelow() {
		if !l.Items[i].Done && below == 0 {
			places = append(places, i)
		}
	}
	return places
}

func (l List) clone() List { return List{slices.Clone(l.Items), slices.Clone(l.source)} }

// Tick returns the list with an item done, and each group that it completes.
func (l List) Tick(place int) List {
	l = l.clone()
	l.tick(place, l.openBelow())
	return l
}

// tick is Tick in place. It keeps openBelow up to date.
func (l List) tick(place int, openBelow []int) {
	for ; place >= 0; place = l.Items[place].parent {
		item := &l.Items[place]
		if item.Done {
			continue
		}
		if openBelow[place] > 0 {
			return
		}
		if box := l.source[item.box:]; bytes.HasPrefix(box, []byte("\u00a0")) {
			copy(box, "x] ")
		} else {
			box[0] = 'x'
		}
		item.Done = true
		for above := item.parent; above >= 0; above = l.Items[above].parent {
			openBelow[above]--
		}
	}
}

// ticksOver counts, for each text, how many more items with it are done than in another list.
func (l List) ticksOver(other List) map[string]int {
	done := map[string]int{}
	for step, items := range map[int][]Item{1: l.Items, -1: other.Items} {
		for _, item := range items {
			if item.Done {
				done[item.Text] += step
			}
		}
	}
	return done
}

// Covers reports whether the list has every tick that another version of it has.
func (l List) Covers(other List) bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(other.ticksOver(l))), func(more int) bool { return more > 0 })
}

// After returns the list with the items ticked that another version of it has ticked.
func (l List) After(other List) List {
	done, openBelow := other.ticksOver(l), l.openBelow()
	l = l.clone()
	for i := range l.Items {
		if item := l.Items[i]; !item.Done && done[item.Text] > 0 {
			done[item.Text]--
			l.tick(i, openBelow)
		}
	}
	return l
}

// Bytes is the document. Only its boxes ever change.
func (l List) Bytes() []byte { return l.source }
