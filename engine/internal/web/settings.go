package web

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/skill"
	"github.com/minion-appliance/minion/internal/sandbox"
	"github.com/minion-appliance/minion/internal/text"
)

const maxInstructionBytes = 32 << 10

type skillRow struct {
	Source, Commit, Problem string
	Added, Builtin          bool
}

type skillList struct {
	Command string // empty for every job
	Skills  []skillRow
}

func (v *visit) skills() error {
	c, added := v.Roster.Config(), v.Roster.Overlay().Edits.Skills
	var lists []skillList
	for _, command := range append([]string{""}, slices.Sorted(maps.Keys(c.Commands))...) {
		list := skillList{Command: command}
		for _, source := range sourcesOf(c, command) {
			installed, err := c.Skills().Load(source)
			row := skillRow{Source: source, Commit: installed.Commit, Added: slices.Contains(added[command], source), Builtin: strings.HasPrefix(source, skill.Builtin)}
			if errors.Is(err, skill.ErrNotInstalled) {
				row.Problem = "not installed"
			} else if err != nil {
				row.Problem = err.Error()
			}
			list.Skills = append(list.Skills, row)
		}
		lists = append(lists, list)
	}
	return show(v, "skills", "Skills", lists)
}

func sourcesOf(c *config.Config, command string) []string {
	if command == "" {
		return c.AlwaysOnSkills
	}
	return c.Commands[command].Skills
}

func (v *visit) install(c *config.Config, source string) (err error) {
	if filepath.IsAbs(source) && slices.ContainsFunc(c.PrivatePaths(), func(private string) bool { return sandbox.Overlaps(source, private) }) {
		return invalid("That folder would show the configuration, the state or a secret to the model.")
	}
	if strings.HasPrefix(source, skill.Builtin) {
		_, err = c.Skills().Load(source)
	} else {
		_, err = c.Skills().Install(v.ctx, source)
	}
	if err != nil {
		return invalid("%s was not installed: %v.", source, err)
	}
	return nil
}

func (v *visit) editSkills() error {
	c, command, do := v.Roster.Config(), v.form("command"), v.form("do")
	source, whose := c.SkillSource(v.form("source")), cmp.Or(command, "every job")
	listed := slices.Contains(sourcesOf(c, command), source)
	if _, known := c.Commands[command]; (!known && command != "") || source == "" {
		return invalid("Name a command and a skill's source.")
	} else if do == "add" && listed {
		return invalid("%s has that skill already.", whose)
	} else if do == "add" || (do == "install" && listed) {
		if err := v.install(c, source); err != nil {
			return err
		}
	}
	return v.edit(func(e *config.Edits) (string, error) {
		others := slices.DeleteFunc(slices.Clone(e.Skills[command]), func(s string) bool { return s == source })
		switch {
		case do == "add":
			e.Skills[command] = append(others, source)
			return fmt.Sprintf("gave %s the skill %s", whose, source), nil
		case do == "install" && listed:
			return "installed the skill " + source, nil
		case do == "remove" && len(others) < len(e.Skills[command]):
			e.Skills[command] = others
			return fmt.Sprintf("took the skill %s from %s", source, whose), nil
		}
		return "", errNoSuchEdit
	})
}

// instructed names the instructions that can be edited. Those against prompt injection cannot.
var instructed = []string{config.ForEveryJob, "review", "fix", "audit"}

type instructions struct {
	Name, Text string
	Edited     bool
}

type override struct {
	Scope, Name    string
	ID             int64
	Asked, InForce int
}

type aiPolicyPage struct {
	HasCritic      bool
	Most, Everyone int
	Edited         *int
	Overrides      []override
	Instructions   []instructions
}

func (v *visit) aiPolicy() error {
	c, e, nowhere := v.Roster.Config(), v.Roster.Overlay().Edits, config.Repository{CleanReviews: -1}
	p := aiPolicyPage{HasCritic: v.Critic.Provider != "", Most: config.MaxRounds, Everyone: c.CleanReviews(nowhere, 0), Edited: e.CleanReviews}
	for _, r := range v.Roster.All() {
		if n := e.Repositories[r.RepositoryID].CleanReviews; n != nil {
			p.Overrides = append(p.Overrides, override{"repository", r.Name, r.RepositoryID, *n, c.CleanReviews(r, 0)})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(e.Requesters)) {
		p.Overrides = append(p.Overrides, override{"requester", e.Requesters[id].Login, id, *e.Requesters[id].CleanReviews, c.CleanReviews(nowhere, id)})
	}
	for _, name := range instructed {
		p.Instructions = append(p.Instructions, instructions{name, cmp.Or(e.Instructions[name], skill.BuiltinText(name)), e.Instructions[name] != ""})
	}
	return show(v, "ai-policy", "AI policy", p)
}

func (v *visit) editAIPolicy() error {
	if do := v.form("do"); do == "instruct" || do == "reset" {
		return v.instruct(v.form("name"), do == "reset")
	}
	var reviews *int
	said := "what it inherits"
	if v.form("reviews") != "" {
		n, err := strconv.Atoi(v.form("reviews"))
		if reviews, said = &n, strconv.Itoa(n); err != nil || n < 0 || n > config.MaxRounds {
			return invalid("The clean reviews must be from 0 to %d, or empty.", config.MaxRounds)
		}
	}
	whose, set, err := v.cleanReviewsOf(v.form("do"), reviews)
	if err != nil {
		return err
	}
	return v.edit(func(e *config.Edits) (string, error) {
		set(e)
		return fmt.Sprintf("set the clean reviews for %s to %s", whose, said), nil
	})
}

func (v *visit) cleanReviewsOf(scope string, reviews *int) (whose string, set func(*config.Edits), err error) {
	switch scope {
	case "everyone":
		return scope, func(e *config.Edits) { e.CleanReviews = reviews }, nil
	case "repository":
		all := v.Roster.All()
		at := slices.IndexFunc(all, func(r config.Repository) bool { return strings.EqualFold(r.Name, v.form("login")) })
		if at < 0 {
			return "", nil, invalid("No repository of that name is served.")
		}
		return all[at].Name, func(e *config.Edits) {
			edit := e.Repositories[all[at].RepositoryID]
			edit.CleanReviews = reviews
			e.Repositories[all[at].RepositoryID] = edit
		}, nil
	case "requester":
		account := request.Account{Login: v.form("login")}
		if account.ID, _ = strconv.ParseInt(v.form("id"), 10, 64); reviews != nil || account.ID == 0 {
			account, err = v.lookUp()
		}
		return fmt.Sprintf("%s (ID %d)", text.Line(account.Login, 100), account.ID), func(e *config.Edits) {
			if delete(e.Requesters, account.ID); reviews != nil {
				e.Requesters[account.ID] = config.RequesterEdit{Login: account.Login, CleanReviews: reviews}
			}
		}, err
	}
	return "", nil, errNoSuchEdit
}

func (v *visit) instruct(name string, reset bool) error {
	written := strings.ToValidUTF8(strings.ReplaceAll(v.form("text"), "\r\n", "\n"), "\uFFFD")
	if !slices.Contains(instructed, name) {
		return errNoSuchEdit
	} else if len(written) > maxInstructionBytes && !reset {
		return invalid("Instructions can have at most %d KiB. Go back, and shorten them.", maxInstructionBytes>>10)
	}
	return v.edit(func(e *config.Edits) (string, error) {
		if reset || written == "" || written == strings.TrimSpace(skill.BuiltinText(name)) {
			delete(e.Instructions, name)
			return "put the " + name + " instructions back to their default", nil
		}
		e.Instructions[name] = written
		return "changed the " + name + " instructions", nil
	})
}
