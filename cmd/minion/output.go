package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// jsonFlag gives a reporting verb its --json.
func jsonFlag(command *cobra.Command, asJSON *bool) *cobra.Command {
	command.Flags().BoolVar(asJSON, "json", false, "print JSON")
	return command
}

func printJSON[T any](value T) error {
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	return out.Encode(value)
}

// compact is one line of JSON, for values that always encode.
func compact[T any](value T) string {
	var line strings.Builder
	out := json.NewEncoder(&line)
	out.SetEscapeHTML(false)
	_ = out.Encode(value)
	return strings.TrimSpace(line.String())
}

// A style is a terminal's code for a colour or weight.
type style string

const (
	plain  style = ""
	bold   style = "1"
	dim    style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

var policyStyles = map[abi.Style]style{
	abi.Bold: bold, abi.Dim: dim, abi.Red: red, abi.Green: green, abi.Yellow: yellow, abi.Blue: "34", abi.Magenta: "35", abi.Cyan: cyan,
}

// A screen writes for people.
type screen struct {
	io.Writer
	colour bool
}

func newScreen(file *os.File) screen {
	return screen{file, os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && term.IsTerminal(int(file.Fd()))}
}

func (s screen) paint(st style, words string) string {
	if !s.colour || st == plain {
		return words
	}
	return "\x1b[" + string(st) + "m" + words + "\x1b[0m"
}

// indented prints others' text so that none of its lines can pass for ours.
func (s screen) indented(untrusted string) {
	for line := range strings.Lines(text.Visible(strings.TrimRight(untrusted, "\n"))) {
		fmt.Fprintln(s, strings.TrimRight("    "+line, " \n"))
	}
}

// line prints one entry of a job's live display.
func (s screen) line(l engine.Line) {
	words, st := text.Line(l.Text, 400), plain
	switch l.Kind {
	case "tool":
		words, st = "$ "+text.Line(l.Text, 200), cyan
	case "result":
		if l.Style == "" && strings.HasPrefix(l.Text, "diff --git ") {
			s.diff(l.Text)
			return
		}
		first, more, _ := strings.Cut(cmp.Or(strings.TrimSpace(l.Text), "(no output)"), "\n")
		if words, st = "  "+text.Line(first, 120), dim; more != "" {
			words += fmt.Sprintf(" (+%s)", text.Count(strings.Count(more, "\n")+1, "line"))
		}
	case "say":
		words = "» " + words
	case "metered":
		words, st = "  "+words, dim
	case "notice", "refused", "judged", "policy", "deferred", "write_rejected":
		st = yellow
	case "critique":
		st = yellow
	case "check_failed":
		first, output, _ := strings.Cut(strings.TrimSpace(l.Text), "\n")
		words, st = text.Line(first, 400), yellow
		if l.Style == "" {
			defer s.indented(output)
		}
	case "edit":
		if l.Style == "" {
			s.diff(l.Text)
			return
		}
	case "task":
		st = bold
	case "write_landed", "check_passed", "task_saved":
		st = green
	case "ended":
		st = red
	}
	if l.Style != "" { // a policy has written the line
		words, st = text.Line(l.Text, 400), policyStyles[l.Style]
	}
	fmt.Fprintln(s, s.paint(dim, l.At.Local().Format("15:04:05")), s.paint(st, words))
}

const maxDiffLines = 12

// diff shows the first few lines that a unified diff changes.
func (s screen) diff(unified string) {
	count, inHeader := 0, false
	for line := range strings.Lines(unified) {
		st := map[byte]style{'+': green, '-': red}[line[0]]
		if inHeader = strings.HasPrefix(line, "diff ") || (inHeader && line[0] != '@'); strings.HasPrefix(line, "diff ") {
			line, st = line[max(0, strings.LastIndex(line, " b/")+len(" b/")):], bold
		} else if inHeader || st == plain {
			continue
		}
		if count++; count <= maxDiffLines {
			fmt.Fprintln(s, "          ", s.paint(st, text.Visible(text.Clip(strings.TrimRight(line, "\r\n"), 120))))
		}
	}
	if count > maxDiffLines {
		fmt.Fprintln(s, "          ", s.paint(dim, "(and more)"))
	}
}

// mustBeNew refuses a file to write that exists, or has no folder.
func mustBeNew(file string) error {
	if _, err := os.Lstat(file); err == nil {
		return usageError{fmt.Errorf("%s exists already; name a new file", file)}
	}
	if folder, err := os.Stat(filepath.Dir(file)); err != nil || !folder.IsDir() {
		return usageError{fmt.Errorf("there is no folder %s; make it first", filepath.Dir(file))}
	}
	return nil
}
