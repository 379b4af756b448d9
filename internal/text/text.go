// Package text bounds and tames text that someone else wrote.
package text

import (
	"fmt"
	"html"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
)

// Line makes s one visible line of about limit bytes at most.
func Line(s string, limit int) string {
	return Visible(Clip(strings.Join(strings.Fields(s), " "), limit))
}

// Clip cuts s to limit bytes, between characters, and marks the cut.
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	for limit > 0 && !utf8.RuneStart(s[limit]) {
		limit--
	}
	return s[:limit] + "…"
}

// UTF8 drops a file's byte order mark, and converts the UTF-16 that PowerShell writes.
func UTF8(data []byte) []byte {
	converted, _, err := transform.Bytes(encoding.BOMOverride(transform.Nop), data)
	if err != nil {
		return data
	}
	return converted
}

// SyntaxCause is a parser's complaint about a line of a file, unless the line
// has what copying from a page leaves behind, which no parser names.
func SyntaxCause(file []byte, line int, complaint string) string {
	switch lines := strings.Split(string(file), "\n"); {
	case line < 1 || line > len(lines):
	case strings.HasPrefix(lines[line-1], "```"):
		return "this is a Markdown fence; remove it"
	case strings.ContainsAny(lines[line-1], "\u00A0“”"):
		return "this line has a no-break space or a curly quote; type it again"
	}
	return Line(complaint, 200)
}

// Words leaves the words of a text, in lower case, whatever its markup and spacing.
func Words(s string) string {
	plain := strings.ToLower(norm.NFKC.String(html.UnescapeString(s)))
	return strings.Join(strings.FieldsFunc(plain, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) }), " ")
}

// Ends keeps the start and the end of s, about limit bytes in all. A program
// may give the cause of its failure in either place.
func Ends(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit/3]+"\n…\n"+s[len(s)-limit*2/3:], "")
}

// Count is "1 file" or "2 files".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Number is "1,234,567".
func Number(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for at := len(digits) - 3; at > 0 && digits[at-1] != '-'; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// A Tail keeps the last bytes written to it. It is safe for concurrent use.
type Tail struct {
	mu    sync.Mutex
	limit int
	kept  []byte
}

// NewTail returns a Tail that keeps limit bytes.
func NewTail(limit int) *Tail { return &Tail{limit: limit} }

func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, p[max(0, len(p)-t.limit):]...)
	t.kept = t.kept[max(0, len(t.kept)-t.limit):]
	return len(p), nil
}

func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.ToValidUTF8(string(t.kept), "")
}
