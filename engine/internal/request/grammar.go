package request

import (
	"slices"
	"strings"
)

// A Denial is why a mention starts no job, in words for the operator. It is
// empty if nothing is wrong.
type Denial string

// Denials of the grammar.
const (
	NotACommand Denial = "the first line is not exactly `@bot command`"
	NotEnabled  Denial = "the command is not in the repository's actions"
	Ambiguous   Denial = "a later line is a command too"
)

// Mentions reports whether body names the bot anywhere.
func Mentions(body, bot string) bool {
	_, rest, found := strings.Cut(lower(body), "@"+lower(bot))
	for found && rest != "" && strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789-_", rune(rest[0])) {
		_, rest, found = strings.Cut(rest, "@"+lower(bot))
	}
	return found
}

// Parse finds the command in a source's text, and the notes that follow it.
// enabled holds the repository's commands, in lower case.
//
// No Markdown parser is needed. A quote, a fence or an HTML comment must open
// on the first line that is not blank, which then is no command; that leaves
// indented code.
func Parse(body, bot string, enabled []string) (command, notes string, denied Denial) {
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(body), "\n")
	first := slices.IndexFunc(lines, func(line string) bool { return strings.Trim(line, " \t") != "" })
	if first < 0 || isIndentedCode(lines[first]) {
		return "", "", NotACommand
	}
	command, rest := commandOn(lines[first], bot), lines[first+1:]
	switch {
	case command == "":
		return "", "", NotACommand
	case !slices.Contains(enabled, command):
		return "", "", NotEnabled
	case slices.ContainsFunc(rest, func(line string) bool { return slices.Contains(enabled, commandOn(line, bot)) }):
		return "", "", Ambiguous
	}
	return command, strings.TrimSpace(strings.Join(rest, "\n")), ""
}

// commandOn returns the word after the bot's name if those two are the whole line.
func commandOn(line, bot string) string {
	words := strings.FieldsFunc(lower(line), func(r rune) bool { return r == ' ' || r == '\t' })
	if len(words) != 2 || words[0] != "@"+lower(bot) {
		return ""
	}
	return words[1]
}

func isIndentedCode(line string) bool {
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	return len(indent) >= 4 || strings.Contains(indent, "\t")
}

// lower folds ASCII only, as GitHub does for logins: the Kelvin sign is no K.
func lower(s string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'A' && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, s)
}
