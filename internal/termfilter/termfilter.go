// Package termfilter makes an untrusted program's output safe to show on a person's terminal.
//
// Output is parsed, and written anew from a list of what draws: text, colours, cursor movement, and the
// modes that a full-screen interface needs. Everything else is dropped. That includes whatever sets the
// clipboard or the title, makes a link, loads an image or a file, or has the terminal type an answer.
package termfilter

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

const (
	// drawingControls are backspace, tab, line feed and carriage return.
	drawingControls = "\b\t\n\r"
	// drawingEscapes save and restore the cursor, and move it by a line.
	drawingEscapes = "78DEM"
	// drawingCommands end the control sequences that move the cursor, erase, scroll and colour.
	drawingCommands = "@ABCDEFGHIJKLMPSTXZ`adefmrsu"

	// maxParameter is the largest that terminals agree on.
	maxParameter = 65535
	// maxKeyboardPushes is more than a terminal's stack of keyboard modes holds.
	maxKeyboardPushes = 64
)

// modes are the private modes that a program may set, each with its usual state.
var modes = map[int]bool{
	1:    false, // application cursor keys
	7:    true,  // wrapping
	25:   true,  // a visible cursor
	1000: false, // mouse: buttons
	1002: false, // mouse: dragging
	1003: false, // mouse: all movement
	1004: false, // focus events
	1006: false, // mouse: decimal coordinates
	1007: false, // the wheel sends cursor keys
	1049: false, // the alternate screen
	2004: false, // bracketed paste
	2026: false, // synchronized output
}

// A Writer filters what is written to it. A sequence may be split between writes.
type Writer struct {
	terminal, program io.Writer
	parser            *ansi.Parser
	out               bytes.Buffer

	// What Close must undo.
	changedModes   map[int]bool
	keyboardPushes int
	resets         map[string]bool
}

// NewWriter returns a filter in front of terminal. Programs end their questions to a terminal by asking
// what kind it is, and wait for that answer, so the filter writes a fixed one to program.
func NewWriter(terminal, program io.Writer) *Writer {
	w := &Writer{
		terminal: terminal, program: program, parser: ansi.NewParser(),
		changedModes: map[int]bool{}, resets: map[string]bool{},
	}
	w.parser.SetHandler(ansi.Handler{Print: w.print, Execute: w.control, HandleEsc: w.escape, HandleCsi: w.sequence})
	return w
}

func (w *Writer) Write(p []byte) (int, error) {
	w.parser.Parse(p)
	return len(p), w.flush()
}

// Close undoes the modes and colours that the program has left set. It does not close the terminal.
func (w *Writer) Close() error {
	if w.keyboardPushes > 0 {
		fmt.Fprintf(&w.out, "\x1b[<%du", w.keyboardPushes)
	}
	for _, mode := range slices.Sorted(maps.Keys(w.changedModes)) {
		w.setMode(mode, modes[mode])
	}
	for _, reset := range slices.Sorted(maps.Keys(w.resets)) {
		w.out.WriteString(reset)
	}
	return w.flush()
}

func (w *Writer) flush() error {
	defer w.out.Reset()
	_, err := w.out.WriteTo(w.terminal)
	return err
}

func (w *Writer) print(r rune) {
	if !unicode.IsControl(r) { // some terminals obey the C1 controls in UTF-8
		w.out.WriteRune(r)
	}
}

func (w *Writer) control(b byte) {
	if strings.IndexByte(drawingControls, b) >= 0 {
		w.out.WriteByte(b)
	}
}

func (w *Writer) escape(cmd ansi.Cmd) {
	if cmd.Prefix() == 0 && cmd.Intermediate() == 0 && strings.IndexByte(drawingEscapes, cmd.Final()) >= 0 {
		w.out.Write([]byte{ansi.ESC, cmd.Final()})
	}
}

// sequence handles a control sequence, which it names by all but its parameters.
func (w *Writer) sequence(cmd ansi.Cmd, params ansi.Params) {
	name := character(cmd.Prefix()) + character(cmd.Intermediate()) + character(cmd.Final())
	first, _, _ := params.Param(0, 0)
	switch {
	case name == "?h", name == "?l":
		params.ForEach(0, func(_, mode int, _ bool) { w.setMode(mode, name == "?h") })
		return
	case name == "c":
		_, _ = io.WriteString(w.program, "\x1b[?1;2c") // a VT100; the program may have ended
		return
	case name == "J" && first == 3: // it would erase the person's scrollback
		return
	case name == "T" && len(params) > 1: // xterm's highlight tracking, which reports back
		return
	case name == "m":
		w.resets["\x1b[m"] = true
	case name == "r":
		w.resets["\x1b7\x1b[r\x1b8"] = true // resetting the margins moves the cursor
	case name == " q": // the cursor's shape
		w.resets["\x1b[0 q"] = true
	case name == ">m" && first == 4: // xterm's reports of modified keys
		w.resets["\x1b[>4m"] = true
	case name == ">u" && w.keyboardPushes < maxKeyboardPushes: // kitty's
		w.keyboardPushes++
	case name == "<u":
		w.keyboardPushes = max(0, w.keyboardPushes-max(1, first))
	case len(name) != 1 || !strings.Contains(drawingCommands, name):
		return
	}
	w.out.WriteString("\x1b[" + character(cmd.Prefix()) + formatParams(params))
	w.out.WriteString(character(cmd.Intermediate()) + character(cmd.Final()))
}

func (w *Writer) setMode(mode int, on bool) {
	usual, allowed := modes[mode]
	if !allowed {
		return
	}
	if on == usual {
		delete(w.changedModes, mode)
	} else {
		w.changedModes[mode] = true
	}
	if on {
		fmt.Fprintf(&w.out, "\x1b[?%dh", mode)
	} else {
		fmt.Fprintf(&w.out, "\x1b[?%dl", mode)
	}
}

// character is empty for the zero byte, which the parser gives for a part that is absent.
func character(b byte) string {
	if b == 0 {
		return ""
	}
	return string(rune(b))
}

func formatParams(params ansi.Params) string {
	const absent = -1
	var text strings.Builder
	params.ForEach(absent, func(i, value int, hasSubparameter bool) {
		if value != absent {
			text.WriteString(strconv.Itoa(min(value, maxParameter)))
		}
		switch {
		case i == len(params)-1:
		case hasSubparameter:
			text.WriteByte(':')
		default:
			text.WriteByte(';')
		}
	})
	return text.String()
}
