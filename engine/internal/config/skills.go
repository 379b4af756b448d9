package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/skill"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// SkillSource spells a source as if the file named it.
func (c *Config) SkillSource(written string) string { return skillSource(c.File, written) }

func skillSource(file, written string) string {
	if written = strings.TrimSpace(written); strings.Contains(written, "://") {
		return strings.TrimRight(written, "/")
	}
	return (&loader{path: file}).place(written)
}

// SkillsOf returns a command's skills, or why the command is unavailable.
func (c *Config) SkillsOf(command Command) ([]job.Skill, error) {
	audits := command.Action == request.SecurityAudit
	if audits && c.Main.Provider != modelapi.Codex {
		return nil, errors.New(`it needs main = "codex"`)
	}
	skills, err := c.Skills().For(command.Name, command.Action, c.AlwaysOnSkills, command.Skills)
	if err == nil && audits && !slices.ContainsFunc(skills, job.Skill.Audits) {
		return nil, fmt.Errorf("none of its skills has the audit's validators, %s and %s", job.Validators[0].Script, job.Validators[1].Script)
	}
	return c.instructed(skills), err
}

// CriticSkills returns those of the critic.
func (c *Config) CriticSkills() []job.Skill {
	return c.instructed(c.Skills().Available(c.AlwaysOnSkills))
}

// ForEveryJob is the name of the instructions that replace no built-in skill.
const ForEveryJob = "operator"

// instructed puts the overlay's instructions in the place of the built-in ones.
func (c *Config) instructed(skills []job.Skill) []job.Skill {
	for i, s := range skills {
		if own := c.edits.Instructions[s.Name]; own != "" && s.Text == skill.BuiltinText(s.Name) {
			skills[i].Text = own
		}
	}
	if own := c.edits.Instructions[ForEveryJob]; own != "" {
		skills = append(skills, job.Skill{Name: ForEveryJob, Text: own})
	}
	return skills
}
