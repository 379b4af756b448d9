package task

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/markdown"
	"github.com/minion-appliance/minion/internal/text"
)

// maxPromptBytes is the most that Codex takes as one message.
const maxPromptBytes = 1 << 20

// A prompt is built from our own text and from quoted text of others.
type prompt struct{ strings.Builder }

func (p *prompt) say(format string, args ...any) { fmt.Fprintf(p, format+"\n\n", args...) }

func (p *prompt) skills(skills []job.Skill) {
	for _, skill := range skills {
		p.say("# Skill: %s\n\n%s", skill.Name, strings.TrimSpace(skill.Text))
		if len(skill.Files) > 0 {
			p.say("That skill's files are in %s/%s.", job.SkillsPath, skill.Folder())
		}
	}
}

// quote adds untrusted text, marked as such.
func (p *prompt) quote(what, untrusted string) { p.enclose("untrusted "+what, untrusted) }

// enclose adds text between lines that carry its hash. Text cannot
// contain its own hash, so it cannot close the block.
func (p *prompt) enclose(what, content string) {
	if content = strings.TrimRight(text.Visible(content), "\n"); content == "" {
		return
	}
	sum := sha256.Sum256([]byte(content))
	p.say("<<<%s %x\n%s\nend of %[1]s %[2]x>>>", what, sum[:12], content)
}

// Quote makes others' text fit for a model to read.
func Quote(what, untrusted string) string {
	var p prompt
	p.quote(what, untrusted)
	return p.String()
}

// Shown leaves out of GitHub text what the requester could not have seen in it.
func Shown(written string) string {
	shown := strings.Trim(markdown.Shown(written), "\n")
	if strings.HasPrefix(shown, "    ") || strings.HasPrefix(shown, "\t") { // the indent makes it code
		return strings.TrimRightFunc(shown, unicode.IsSpace)
	}
	return strings.TrimSpace(shown)
}
