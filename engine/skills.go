package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/skill"
)

// A Skill is a source of instructions that the configuration names.
type Skill struct {
	Source    string `json:"source"`
	Installed bool   `json:"installed"`
	// Commit is the one that was installed, if the source is a repository.
	Commit string `json:"commit,omitempty"`
}

// Skills lists the skills of the configuration, with its defaults and those that the dashboard has added.
func (e *Engine) Skills(ctx context.Context) []Skill {
	served, _ := e.roster(ctx) // without the store, the file's can still be installed
	c := served.Config()
	sources := slices.Clone(c.AlwaysOnSkills)
	for _, name := range slices.Sorted(maps.Keys(c.Commands)) {
		sources = append(sources, c.Commands[name].Skills...)
	}
	all := []Skill{}
	for i, source := range sources {
		if found, err := e.config.Skills().Load(source); !slices.Contains(sources[:i], source) {
			all = append(all, Skill{source, err == nil, found.Commit})
		}
	}
	return all
}

// InstallSkills fetches the newest copy of each of Skills, for jobs that are
// accepted from now on. One that fails keeps its old copy, and stops no other.
func (e *Engine) InstallSkills(ctx context.Context) error { return e.installSkills(ctx, e.Skills(ctx)) }

// InstallLocalSkills is InstallSkills for those that are folders on this host.
func (e *Engine) InstallLocalSkills(ctx context.Context) error {
	return e.installSkills(ctx, slices.DeleteFunc(e.Skills(ctx), func(s Skill) bool { return !filepath.IsAbs(s.Source) }))
}

func (e *Engine) installSkills(ctx context.Context, skills []Skill) error {
	if err := e.ownStateDir(); err != nil {
		return err
	}
	var failures []error
	for _, s := range skills {
		if strings.HasPrefix(s.Source, skill.Builtin) {
			if _, err := e.config.Skills().Load(s.Source); err != nil {
				failures = append(failures, fmt.Errorf("%s %w", s.Source, err))
			}
			continue
		}
		if _, err := e.config.Skills().Install(ctx, s.Source); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", s.Source, err))
		}
	}
	return errors.Join(failures...)
}

// skillWarnings names the commands that are unavailable, and the always-on skills that are left out.
func skillWarnings(c *config.Config) (warnings []string) {
	for _, source := range c.AlwaysOnSkills {
		if _, err := c.Skills().Load(source); err != nil && !skill.Optional(source) {
			warnings = append(warnings, fmt.Sprintf("jobs run without %s, which %v", source, err))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Commands)) {
		if _, err := c.SkillsOf(c.Commands[name]); err != nil && slices.ContainsFunc(c.Repositories, func(r config.Repository) bool { return r.Commands[name] != "" }) {
			warnings = append(warnings, fmt.Sprintf("%s is unavailable: %v", name, err))
		}
	}
	return warnings
}
