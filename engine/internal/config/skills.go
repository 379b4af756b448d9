package config

import (
	"errors"
	"fmt"
	"slices"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// SkillsOf returns a command's skills, or why the command is unavailable.
func (c *Config) SkillsOf(command Command) ([]job.Skill, error) {
	audits := command.Action == request.SecurityAudit
	if audits && c.Main.Provider != modelapi.Codex {
		return nil, errors.New(`it needs main = "codex"`)
	}
	skills, err := c.Skills().For(command.Action, c.AlwaysOnSkills, command.Skills)
	if err == nil && audits && !slices.ContainsFunc(skills, job.Skill.Audits) {
		return nil, fmt.Errorf("none of its skills has the audit's validators, %s and %s", job.Validators[0].Script, job.Validators[1].Script)
	}
	return skills, err
}
