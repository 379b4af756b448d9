package text

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Invisible reports whether r shows nothing or steers the display. Tabs and
// line feeds do not count.
func Invisible(r rune) bool {
	if r < utf8.RuneSelf {
		return r != '\t' && r != '\n' && unicode.IsControl(r)
	}
	return !unicode.Is(unicode.Prepended_Concatenation_Mark, r) &&
		unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// Visible spells out the invisible characters in s, so that it is safe for a
// terminal and hides nothing. Those that a script or an emoji needs where they stand are kept.
func Visible(s string) string { return spellOut(s, false) }

// VisibleProse is Visible for text that is not code. It also keeps hyphenation
// hints, and the paired controls that set a phrase's direction in right-to-left text.
func VisibleProse(s string) string { return spellOut(s, true) }

const (
	softHyphen, graphemeJoiner, wordJoiner = '\u00AD', '\u034F', '\u2060'
	zeroWidthSpace, nonJoiner, joiner      = '\u200B', '\u200C', '\u200D'
	leftMark, rightMark, arabicMark        = '\u200E', '\u200F', '\u061C'
	leftEmbed, rightEmbed, endEmbed        = '\u202A', '\u202B', '\u202C'
	leftIsolate, rightIsolate              = '\u2066', '\u2067'
	autoIsolate, endIsolate                = '\u2068', '\u2069'
	firstSelector, emojiStyle, keycap      = '\uFE00', '\uFE0F', '\u20E3'
	blackFlag                              = '\U0001F3F4'
)

func spellOut(s string, prose bool) string {
	var out strings.Builder
	out.Grow(len(s))
	for line := range strings.Lines(strings.ReplaceAll(s, "\r\n", "\n")) {
		if !strings.ContainsFunc(line, Invisible) && utf8.ValidString(line) {
			out.WriteString(line)
			continue
		}
		rightToLeft := strings.ContainsFunc(line, isRightToLeft)
		keepPairs := prose && rightToLeft && directionsPair(line)
		previous, flagEnd := ' ', 0
		for at, r := range line {
			if r == blackFlag {
				flagEnd = at + flagLength(line[at:])
			}
			keep := !Invisible(r) || at < flagEnd
			if !keep {
				next, _ := utf8.DecodeRuneInString(line[at+utf8.RuneLen(r):])
				switch r {
				case leftMark, rightMark, arabicMark:
					keep = rightToLeft && previous != leftMark && previous != rightMark && previous != arabicMark
				case leftEmbed, rightEmbed, endEmbed, leftIsolate, rightIsolate, autoIsolate, endIsolate:
					keep = keepPairs
				case softHyphen, wordJoiner:
					keep = prose && unicode.IsLetter(previous) && unicode.IsLetter(next)
				default:
					keep = shapes(previous, r, next)
				}
			}
			if keep {
				out.WriteRune(r)
			} else {
				fmt.Fprintf(&out, `\u{%X}`, r)
			}
			previous = r
		}
	}
	return out.String()
}

// shapes reports whether the invisible r changes how its neighbours are drawn. A run of them never does.
func shapes(previous, r, next rune) bool {
	if Invisible(previous) {
		return previous == emojiStyle && r == joiner
	}
	switch {
	case r == joiner, r == nonJoiner: // a Persian suffix can follow a Latin word
		return previous >= utf8.RuneSelf || isRightToLeft(next)
	case r == emojiStyle && next == keycap:
		return true
	case r == graphemeJoiner, r >= firstSelector && r <= emojiStyle:
		return previous >= utf8.RuneSelf
	case r == zeroWidthSpace: // these scripts end their words with it
		return unicode.In(previous, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar)
	case unicode.Is(unicode.Mongolian, r):
		return unicode.Is(unicode.Mongolian, previous)
	}
	return unicode.Is(unicode.Variation_Selector, r) && unicode.Is(unicode.Han, previous)
}

func isRightToLeft(r rune) bool {
	return r >= utf8.RuneSelf && unicode.IsLetter(r) &&
		unicode.In(r, unicode.Arabic, unicode.Hebrew, unicode.Syriac, unicode.Thaana, unicode.Nko, unicode.Adlam)
}

// directionsPair reports whether each embedding and isolate of a line holds some text, and ends within the line.
func directionsPair(line string) bool {
	var ends []rune
	empty := false
	for _, r := range line {
		switch r {
		case leftEmbed, rightEmbed:
			ends, empty = append(ends, endEmbed), true
		case leftIsolate, rightIsolate, autoIsolate:
			ends, empty = append(ends, endIsolate), true
		case endEmbed, endIsolate:
			if empty || len(ends) == 0 || ends[len(ends)-1] != r {
				return false
			}
			ends = ends[:len(ends)-1]
		default:
			empty = empty && Invisible(r)
		}
	}
	return len(ends) == 0
}

// flags are those of England, Scotland and Wales. Any other run of tag characters is hidden text.
var flags = []string{
	"\U0001F3F4\U000E0067\U000E0062\U000E0065\U000E006E\U000E0067\U000E007F",
	"\U0001F3F4\U000E0067\U000E0062\U000E0073\U000E0063\U000E0074\U000E007F",
	"\U0001F3F4\U000E0067\U000E0062\U000E0077\U000E006C\U000E0073\U000E007F",
}

// flagLength is that of the flag with which s starts, or 0.
func flagLength(s string) int {
	for _, flag := range flags {
		if strings.HasPrefix(s, flag) {
			return len(flag)
		}
	}
	return 0
}
