package inert

import (
	"regexp"
	"slices"
	"strings"
)

// Other bots read a comment's raw text, so a code block does not stop them.
// This file tells their commands from code that only looks like one.

// knownBot matches the name of a widespread bot, some of which react to it anywhere in a comment.
// A name that a slash follows is the scope of a package.
var knownBot = regexp.MustCompile(`(?i)\B@(?:claude|codex|copilot|coderabbit(?:ai)?|gemini-cli|gemini-code-assist|greptile(?:ai)?|` +
	`sourcery-ai|openhands|devin|dependabot|renovate(?:bot)?|mergify(?:io)?|bors|rustbot|all-contributors)\b/?`)

var (
	slashCommand = regexp.MustCompile(`^[\s\p{Z}]*/([A-Za-z][\w-]*)(?:\s|$)`)
	// addressed matches an indent, a name, and words after it.
	addressed = regexp.MustCompile(`^([\s\p{Z}]*)@([A-Za-z0-9][\w/-]*(?:\[bot\])?)[\s,:]+([\pL/-].*)`)
	botName   = regexp.MustCompile(`(?i)bot\]?$`)
)

// ignoredFolders are usual lines of a .gitignore, and nobody's commands.
var ignoredFolders = strings.Fields("bin coverage dist logs node_modules out target tmp vendor")

// keywords are what languages put after an @ at the start of a line, with plain words after it.
var keywords = strings.Fields(`
	apply charset container counter-style else extend font-face forward function if import include keyframes layer media mixin
	namespace page property return scope supports tailwind theme use utility variant
	class dynamic end implementation interface protocol synthesize available discardable frozen inlinable main objc testable
	author brief deprecated example file license link note package param returns see since throws type typedef var version
	behaviour callback derive doc impl moduledoc spec tag
	assert enum inbounds inline show test testset time
	call echo rem set inherits inject model using override required`)

// obeyed reports whether code has a line that a bot could take as a command.
func obeyed(code string) bool {
	for line := range strings.Lines(code) {
		if found := slashCommand.FindStringSubmatch(line); found != nil && !slices.Contains(ignoredFolders, found[1]) {
			return true
		}
		if found := addressed.FindStringSubmatch(line); found != nil && isCommand(found[1], found[2], found[3]) {
			return true
		}
	}
	return false
}

// isCommand judges a line of the form "@name words". Unless the name is a bot's,
// an indent, a capital, a keyword or the punctuation of code each make it code.
func isCommand(indent, name, words string) bool {
	if botName.MatchString(name) || knownBot.MatchString("@"+name) {
		return true
	}
	return indent == "" && name == strings.ToLower(name) && !slices.Contains(keywords, name) && !strings.ContainsAny(words, "(){};")
}

// breakBotNames puts a gap in each name of a known bot.
func breakBotNames(code string) string {
	return knownBot.ReplaceAllStringFunc(code, func(name string) string {
		if strings.HasSuffix(name, "/") {
			return name
		}
		return "@" + gap + name[1:]
	})
}
