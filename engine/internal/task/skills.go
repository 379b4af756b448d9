package task

import (
	"embed"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
)

//go:embed skills/*.md
var builtin embed.FS

const builtinScheme = "builtin://"

// Skills returns the skills for an action: the always-on ones, the action's
// own, then the command's. missing lists the sources that are not to be had.
func Skills(action request.Action, alwaysOn, command []string) (skills []job.Skill, missing []string) {
	for _, source := range slices.Concat(alwaysOn, []string{builtinScheme + string(action)}, command) {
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
