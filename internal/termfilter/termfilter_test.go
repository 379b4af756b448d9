package termfilter

import (
	"io"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/minion-appliance/minion/internal/expect"
)

// filtered writes output a byte at a time, so that every sequence is split.
func filtered(t *testing.T, output string) string {
	t.Helper()
	var shown strings.Builder
	w := NewWriter(&shown, io.Discard)
	for i := range len(output) {
		_, err := w.Write([]byte{output[i]})
		expect.NoError(t, err)
	}
	return shown.String()
}

var drawing = []string{
	"plain\ttext\r\n", "─ é 日本語 👩‍💻",
	"\x1b[1;38;2;10;20;30mcolour\x1b[m", "\x1b[4:3m\x1b[38:2::1:2:3m",
	"\x1b[;5H\x1b[2J\x1b[K\x1b[3A\x1b[1;20r\x1bM\x1b7\x1b8\x1b[2 q",
	"\x1b[?1049h\x1b[?2004h\x1b[?25l\x1b[>7u\x1b[<u\x1b[>4;2m",
}

var harmful = map[string]string{
	"the clipboard":            "\x1b]52;c;aGk=\a",
	"the title":                "\x1b]0;title\x1b\\",
	"a link":                   "\x1b]8;;https://example.com\a",
	"iTerm's file":             "\x1b]1337;File=inline=1:aGk=\a",
	"kitty's image":            "\x1b_Gt=f;aGk=\x1b\\",
	"a sixel image":            "\x1bPq#0~~\x1b\\",
	"a question of settings":   "\x1bP$qm\x1b\\",
	"a question of colours":    "\x1b]11;?\a",
	"other questions":          "\x1b[21t\x1b[6n\x1b[c\x1b[>c\x1b[>q\x1b[?u\x1b[?2026$p\x1b[?4m\x1b[?1;1S\x1bZ\x05",
	"modes that report":        "\x1b[?2031h\x1b[?2048h\x1b[1;1;1;1;1T",
	"the printer":              "\x1b[5i",
	"a reset":                  "\x1bc\x1b[3J",
	"another character set":    "\x1b(0\x0e",
	"eight-bit controls":       "\x9d52;c;aGk=\x9c\x9b6n",
	"those controls, as UTF-8": "\u009b\u009d",
}

func TestDrawingPassesUnchanged(t *testing.T) {
	for _, output := range drawing {
		expect.Equal(t, "what is shown", filtered(t, output), output)
	}
}

func TestAllElseIsDropped(t *testing.T) {
	for name, output := range harmful {
		expect.Equal(t, name, filtered(t, "a"+output+"b"), "ab")
	}
	expect.Equal(t, "a mode beside an allowed one", filtered(t, "\x1b[?2048;25h"), "\x1b[?25h")
}

func TestFilterAnswersForTheTerminalAndRestoresIt(t *testing.T) {
	var shown, answers strings.Builder
	w := NewWriter(&shown, &answers)
	_, err := io.WriteString(w, "\x1b[c\x1b[?1049;1000h\x1b[?25l\x1b[?1000l\x1b[>1u\x1b[8m\x1b]0;unfinished")
	expect.NoError(t, err)
	expect.Equal(t, "the answer", answers.String(), "\x1b[?1;2c")
	shown.Reset()
	expect.NoError(t, w.Close())
	expect.Equal(t, "the end", shown.String(), "\x1b[<1u\x1b[?25h\x1b[?1049l\x1b[m")
}

func FuzzOnlyDrawingComesOut(f *testing.F) {
	for _, output := range drawing {
		f.Add(output)
	}
	for _, output := range harmful {
		f.Add(output)
	}
	f.Add("\xe2\x1b]0;x\a\x1b\x1b[" + strings.Repeat("99999999999;", 40) + "m")
	allowed := regexp.MustCompile("[\b\t\r\n]|\x1b[78DEM]|\x1b\\[(\\?\\d+[hl]|[\\d;:]*([@A-MPSTXZ`adefmrsu]| q)|[<>][\\d;:]*[mu])")
	f.Fuzz(func(t *testing.T, output string) {
		text := allowed.ReplaceAllString(filtered(t, output), "")
		if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
			t.Errorf("%q left %q", output, text)
		}
	})
}
