package markdown_test

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/engine/internal/inert"
	"github.com/minion-appliance/minion/engine/internal/task"
	"github.com/minion-appliance/minion/engine/internal/tasklist"
)

const repository = "https://github.com/acme/widgets"

// readers are all that parse Markdown. Each returns the size of its result.
var readers = map[string]func(string) int{
	"post":  func(s string) int { return len(inert.Markdown(s, repository)) },
	"line":  func(s string) int { return len(inert.Line(s, repository)) },
	"shown": func(s string) int { return len(task.Shown(s)) },
	"tasks": func(s string) (size int) {
		list := tasklist.Parse([]byte(s))
		for _, item := range list.After(tasklist.Parse([]byte(strings.ReplaceAll(s, "[ ]", "[x]")))).Items {
			size += len(item.Text)
		}
		return size
	},
}

// fill repeats each part so that all of them make about size bytes.
func fill(size int, parts ...string) string {
	var out strings.Builder
	for _, part := range parts {
		out.WriteString(strings.Repeat(part, size/len(parts)/max(1, len(part))))
	}
	return out.String()
}

// shapes returns texts of about size bytes that are hard on a parser, and one of prose as a baseline.
func shapes(size int) map[string]string {
	var runs strings.Builder
	for length := 1; runs.Len() < size/2; length++ {
		runs.WriteString(strings.Repeat("`", length) + " ")
	}
	return map[string]string{
		"prose":            fill(size, "Some *plain* words, with `code` and a [link](/x).\n\n"),
		"wide table":       fill(size/3, "|a") + "\n" + fill(size/3, "|-") + "\n" + fill(size/3, "a\n"),
		"escaped pipes":    "|a|\n|-|\n" + fill(size, "`\\|`\n"),
		"nested lists":     fill(size, "- ") + "a",
		"nested quotes":    fill(size/2, ">") + fill(size/2, "a\n"),
		"brackets":         fill(size, "[", "a", "]"),
		"bracket lines":    fill(size, "[a]\n"),
		"open links":       fill(size, "[a]("),
		"images":           fill(size, "![", "](a)"),
		"emphasis":         fill(size, "*a_ "),
		"nested emphasis":  fill(size, "*a **a ", " a** a*"),
		"underscores":      fill(size, "a_"),
		"addresses":        fill(size, "(www.a_@"),
		"backtick runs":    runs.String() + fill(size/2, "a\n"),
		"escaped backtick": fill(size, "\\``\n"),
		"definitions":      fill(size, "[a]: b\n"),
		"long reference":   "[a]: " + fill(size/2, "b") + "\n\n" + fill(size/2, "[a]\n\n"),
		"open tags":        fill(size, "a <a b='<!--<?"),
		"folds":            fill(size, "<details><summary>a"),
		"references":       fill(size, "#1 "),
		"tasks":            fill(size, "- [ ] a\n"),
		"long group":       "- [ ] " + fill(size/2, "a") + "\n" + fill(size/2, "  - [ ] b\n"),
	}
}

const smallBytes, largeBytes = 4 << 10, 16 << 10

// checkGrowth fails if a reader's result is out of proportion to its text, or if
// it allocates over eight times as much for a text that is four times as long.
func checkGrowth(t *testing.T, name, small, large string) {
	const maxOutputFactor, maxGrowth, slack = 120, 8, 4 << 20
	for reader, read := range readers {
		_, before := measure(read, small)
		size, after := measure(read, large)
		if size > maxOutputFactor*len(large) || after > maxGrowth*before+slack {
			t.Errorf("%s of %s: %d bytes gave %d, and allocated %d; a quarter of that text allocated %d", reader, name, len(large), size, after, before)
		}
	}
}

func measure(read func(string) int, source string) (size, allocated int) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	size = read(source)
	runtime.ReadMemStats(&after)
	return size, int(after.TotalAlloc - before.TotalAlloc)
}

func TestGrowthIsLinear(t *testing.T) {
	small := shapes(smallBytes)
	for name, large := range shapes(largeBytes) {
		checkGrowth(t, name, small[name], large)
	}
}

func FuzzGrowth(f *testing.F) {
	f.Add("|a", "\n", "|-", "\na")
	f.Add("1. > ", "![", "*a\n", "](b)")
	f.Fuzz(func(t *testing.T, a, b, c, d string) {
		if len(a+b+c+d) > smallBytes/64 { // longer parts would not be repeated in proportion
			return
		}
		checkGrowth(t, "the repeated parts", fill(smallBytes, a, b, c, d), fill(largeBytes, a, b, c, d))
	})
}

// BenchmarkShapes runs all readers. A shape's bytes per second should be the same at both sizes, and near those of prose.
func BenchmarkShapes(b *testing.B) {
	small, large := shapes(64<<10), shapes(256<<10)
	for _, name := range slices.Sorted(maps.Keys(small)) {
		for _, source := range []string{small[name], large[name]} {
			b.Run(fmt.Sprintf("%s/%dKiB", name, (len(source)+512)>>10), func(b *testing.B) {
				b.SetBytes(int64(len(source)))
				for b.Loop() {
					for _, read := range readers {
						read(source)
					}
				}
			})
		}
	}
}
