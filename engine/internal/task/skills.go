package task

import (
	"embed"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
)

//go:embed skills/*.md forms/*.json
var builtin embed.FS

const builtinScheme = "builtin://"

// Skills returns the skills for an action: the always-on ones, the action's
// own, then the command's. missing lists the sources that are not to be had.
func Skills(action request.Action, alwaysOn, command []string) (skills []job.Skill, missing []string) {
	own := []string{builtinScheme + string(action)}
	if action == request.Reply {
		// A command with skills of its own is not an audit.
		own = nil
		if given, _ := Named(command); len(given) == 0 {
			own = []string{builtinScheme + "audit"}
		}
	}
	return Named(slices.Concat(alwaysOn, own, command))
}

// Named returns the skills of some sources.
func Named(sources []string) (skills []job.Skill, missing []string) {
	for _, source := range sources {
		name, isBuiltin := strings.CutPrefix(source, builtinScheme)
		content, err := builtin.ReadFile("skills/" + name + ".md")
		if skill := (job.Skill{Name: name, Text: string(content)}); !isBuiltin || err != nil {
			missing = append(missing, source)
		} else if !slices.Contains(skills, skill) {
			skills = append(skills, skill)
		}
	}
	return skills, missing
}
