package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/minion-appliance/minion/engine/internal/budget"
	"github.com/minion-appliance/minion/engine/internal/folder"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// UserStateDir is where local runs keep their records.
func UserStateDir() (string, error) {
	dir := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(dir) {
		home, _ := os.UserHomeDir() // an empty one is refused below
		dir = filepath.Join(home, ".local", "state")
	}
	if !filepath.IsAbs(dir) {
		return "", errors.New("there is no folder for local runs, since HOME is not an absolute path; set XDG_STATE_HOME")
	}
	return filepath.Join(dir, "minion"), nil
}

// LoadOrDefault is Load of the usual file, or the defaults if there is none.
func LoadOrDefault() (*Config, error) {
	path, err := Locate()
	if err != nil {
		return nil, err
	} else if exists(path) || os.Getenv("MINION_CONFIG") != "" {
		return Load(path)
	}
	state, err := UserStateDir()
	if err != nil {
		return nil, err
	}
	data, _ := json.Marshal(map[string]string{"state_dir": state}) // strings always encode
	return Parse(path, data)
}

// In returns the configuration with its records in another folder, that of some local runs.
func (c *Config) In(dir string) *Config {
	in := *c
	in.runDir, in.WorkDir = dir, filepath.Join(dir, "work")
	return &in
}

// A Cast overrides the models of a local run. Whatever is empty stays.
type Cast struct {
	Provider, Model, Effort string
	Critic                  string // a provider, or "none"
}

// ForRun returns the configuration of a local run: on this host, with the
// user's own key or login if the file names neither, and with no daily budget.
func (c *Config) ForRun(cast Cast) (*Config, error) {
	run, l := *c, &loader{}
	run.Remote, run.Admin, run.Providers = Remote{Local: true}, Admin{}, map[modelapi.Provider]Provider{}
	run.Budget = budget.Terms{Prices: c.Budget.Prices, Job: c.Budget.Job, JobTurns: c.Budget.JobTurns}
	found := map[modelapi.Provider]*loader{} // what is wrong with a provider matters only if a role uses it
	for name, p := range c.Providers {
		found[name] = &loader{}
		p.Defaults.Account = c.discover(found[name], p.Defaults.Account)
		run.Providers[name] = p
	}
	if _, chosen := c.lines["main"]; !chosen && c.Main.Account.Owner == "" {
		cast.Provider = cmp.Or(cast.Provider, string(run.likeliest()))
	}
	recast := func(flag, provider string, r *Role) {
		if provider != "" && !strings.EqualFold(provider, string(r.Provider)) {
			*r = run.Providers[choice(l, flag, provider, modelapi.Providers...)].Defaults
		} else if r.Account.Owner == "" {
			r.Account = run.Providers[r.Provider].Defaults.Account
		}
	}
	if recast("--provider", cast.Provider, &run.Main); cast.Critic == "none" {
		run.Rounds.Critic = Role{}
	} else {
		recast("--critic", cast.Critic, &run.Rounds.Critic)
	}
	if run.Main.Provider != c.Main.Provider {
		run.ApprovedModels = nil
	}
	run.Main.Model, run.Main.Effort = cmp.Or(l.modelName("--model", cast.Model), run.Main.Model), cmp.Or(l.modelName("--effort", cast.Effort), run.Main.Effort)
	for _, a := range run.Accounts() {
		if discovered, known := found[a.Provider]; known && a.Owner == "" {
			l.errors = append(l.errors, discovered.errors...)
		}
	}
	if len(l.errors) > 0 {
		return nil, errors.New(l.errors[0].text)
	}
	run.dropBudgetsOfLogins()
	return &run, nil
}

func (a Account) hasKey() bool {
	return a.Key.IsSet() || slices.ContainsFunc(a.Key.variables, isExported)
}

// likeliest prefers a key to a login, and Codex to Claude.
func (c *Config) likeliest() modelapi.Provider {
	for _, has := range []func(Account) bool{func(a Account) bool { return a.hasKey() && !a.Login }, func(a Account) bool { return a.Login }} {
		for _, p := range modelapi.Providers {
			if has(c.Providers[p].Defaults.Account) {
				return p
			}
		}
	}
	return ""
}

// ownSetUps say where each CLI finds its endpoint and its login when a user runs it.
var ownSetUps = map[modelapi.Provider]struct{ url, urlVariable, dirVariable, dir, file string }{
	modelapi.Codex:  {"https://api.openai.com/v1", "OPENAI_BASE_URL", "CODEX_HOME", ".codex", "auth.json"},
	modelapi.Claude: {"https://api.anthropic.com", "ANTHROPIC_BASE_URL", "CLAUDE_CONFIG_DIR", ".claude", ".credentials.json"},
}

// OwnLoginFile is where the user's own CLI keeps its login. It is relative if the user has no home.
func OwnLoginFile(p modelapi.Provider) string {
	own := ownSetUps[p]
	home, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(os.Getenv(own.dirVariable), filepath.Join(home, own.dir)), own.file)
}

// discover fills in an account for which the file names no key.
func (c *Config) discover(l *loader, a Account) Account {
	if a.Login || a.Key.IsSet() {
		return a
	}
	own, file := ownSetUps[a.Provider], OwnLoginFile(a.Provider)
	_, ownEndpoint := c.lines[string(a.Provider)+".base_url"]
	if address := os.Getenv(own.urlVariable); address != "" && !ownEndpoint {
		a.BaseURL, ownEndpoint = l.modelEndpoint("$"+own.urlVariable, address, a), true
		a.bindEnvironmentKey()
	}
	if a.hasKey() || a.Key.IsWithheld() || !filepath.IsAbs(file) {
		return a
	}
	saved, err := os.ReadFile(file)
	if key := gjson.GetBytes(saved, "OPENAI_API_KEY").Str; key != "" {
		a.Key.inline, a.FoundIn = key, file
		return a
	}
	if err != nil || ownEndpoint {
		return a
	}
	// A limit that the operator has set is never given up for a login.
	if !slices.ContainsFunc(meteredBudgets, func(key string) bool { return c.lines[key] > 0 }) && c.Sandbox.Inner != InnerOff {
		a.Login, a.Borrowed, a.FoundIn = true, file, file
	}
	return a
}

// CommandForRun finds a command among the configuration's, the default ones and the agents.
func (c *Config) CommandForRun(name string) (Command, error) {
	known := (&loader{}).commands(nil, "")
	entries, _ := os.ReadDir(c.AgentsDir) // there may be no agent
	for _, entry := range entries {
		if _, taken := known[entry.Name()]; !taken && folder.IsName(entry.Name()) {
			known[entry.Name()] = Command{Action: request.Reply, Agent: filepath.Join(c.AgentsDir, entry.Name()), Retrospective: true}
		}
	}
	maps.Copy(known, c.Commands)
	if command, ok := known[name]; ok {
		return command, nil
	}
	return Command{}, fmt.Errorf("%q is no command, and no agent in %s; the nearest is %s", name, c.AgentsDir, nearest(name, slices.Collect(maps.Keys(known))))
}
