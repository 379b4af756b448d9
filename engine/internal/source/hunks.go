package source

import (
	"bufio"
	"context"
	"errors"
	"io"
	"regexp"
	"strconv"
)

// A Hunk is a part of a file that the diff shows, as lines before and after the change.
type Hunk struct {
	Old, New Span
	// Unchanged maps each line of Old that the change leaves as it is to its number in New.
	Unchanged map[int]int
}

// A Span is the lines from First to Last. It is empty if Last is less.
type Span struct{ First, Last int }

// Holds reports whether all of other lies in s.
func (s Span) Holds(other Span) bool { return s.First <= other.First && other.Last <= s.Last }

var hunkHeader = regexp.MustCompile(`^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@`)

// Hunks returns what the diff shows of one file.
func (c *Change) Hunks(ctx context.Context, file ChangedFile) (hunks []Hunk, err error) {
	err = c.mirror.Read(ctx, func(output io.Reader) error {
		lines := bufio.NewReader(output)
		var oldLine, newLine int
		for continued := false; ; {
			line, unfinished, err := lines.ReadLine()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			switch header := hunkHeader.FindSubmatch(line); {
			case continued, len(line) == 0:
			case header != nil:
				hunk := Hunk{span(header[1], header[2]), span(header[3], header[4]), map[int]int{}}
				hunks, oldLine, newLine = append(hunks, hunk), hunk.Old.First, hunk.New.First
			case line[0] == '-':
				oldLine++
			case line[0] == '+':
				newLine++
			case line[0] == ' ':
				hunks[len(hunks)-1].Unchanged[oldLine] = newLine
				oldLine, newLine = oldLine+1, newLine+1
			}
			continued = unfinished
		}
	}, diffArgs(c.Base, c.Head, "--", file.OldPath, file.Path)...)
	return hunks, err
}

func span(start, length []byte) Span {
	first, _ := strconv.Atoi(string(start))
	lines, err := strconv.Atoi(string(length))
	if err != nil {
		lines = 1 // Git leaves that length out
	}
	return Span{first, first + lines - 1}
}
