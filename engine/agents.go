package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/control"
	"github.com/minion-appliance/minion/engine/internal/folder"
	"github.com/minion-appliance/minion/internal/text"
)

// An Agent is a folder of instructions, as a list shows it.
type Agent struct {
	Name        string   `json:"name"`
	Dir         string   `json:"dir"`
	Description string   `json:"description"`
	Tags        []string `json:"tags"`
	Params      []string `json:"params"`
	// Commands are those of the configuration that name it.
	Commands []string `json:"commands"`
	// Source and Commit say where it was installed from, and Drift what has changed in it since.
	Source string   `json:"source,omitempty"`
	Commit string   `json:"commit,omitempty"`
	Drift  []string `json:"drift"`
	// Problems keep it from running. Warnings do not.
	Problems []string `json:"problems"`
	Warnings []string `json:"warnings"`
}

// agentDir takes a name as one in agents_dir, and anything else as a path.
func (e *Engine) agentDir(name string) string {
	if folder.IsName(name) {
		return filepath.Join(e.config.AgentsDir, name)
	}
	dir, _ := filepath.Abs(name) // without a current folder, there is no agent either
	return dir
}

// Agents checks the named agents; or with no name, those in agents_dir and those that commands name.
func (e *Engine) Agents(ctx context.Context, names ...string) []Agent {
	var dirs []string
	for _, name := range names {
		dirs = append(dirs, e.agentDir(name))
	}
	if len(names) == 0 {
		entries, _ := os.ReadDir(e.config.AgentsDir) // there may be no agent
		for _, entry := range entries {
			if info, err := os.Stat(e.agentDir(entry.Name())); folder.IsName(entry.Name()) && err == nil && info.IsDir() {
				dirs = append(dirs, e.agentDir(entry.Name()))
			}
		}
		for _, command := range e.config.Commands {
			dirs = append(dirs, command.Agent)
		}
	}
	all := []Agent{}
	for _, dir := range slices.Compact(slices.Sorted(slices.Values(dirs))) {
		if dir != "" {
			all = append(all, e.describeAgent(ctx, dir))
		}
	}
	return all
}

func (e *Engine) describeAgent(ctx context.Context, dir string) Agent {
	none := []string{}
	a := Agent{Name: filepath.Base(dir), Dir: dir, Tags: none, Params: none, Commands: none, Drift: none, Problems: none, Warnings: none}
	loaded, err := folder.Load(dir)
	problems := []error{err}
	for _, name := range slices.Sorted(maps.Keys(e.config.Commands)) {
		if command := e.config.Commands[name]; command.Agent == dir {
			if a.Commands = append(a.Commands, name); err == nil {
				_, unfit := loaded.Freeze(command.Params)
				problems = append(problems, unfit)
			}
		}
	}
	if err := errors.Join(problems...); err != nil {
		a.Problems = strings.Split(err.Error(), "\n")
	}
	if loaded != nil {
		a.Description, a.Tags, a.Params, a.Warnings = loaded.Description, append(a.Tags, loaded.Tags...), loaded.Params(), append(a.Warnings, loaded.Warnings...)
	}
	if command, err := e.config.CommandForRun(a.Name); err == nil && command.Agent != dir && dir == e.agentDir(a.Name) && len(a.Commands) == 0 {
		a.Warnings = append(a.Warnings, fmt.Sprintf("%s is the name of a command, which `minion run` prefers; rename the folder, or set commands.%[1]s.agent", a.Name))
	}
	origin, drift, err := folder.Origin(ctx, dir)
	if a.Drift = append(a.Drift, drift...); err != nil {
		a.Warnings = append(a.Warnings, err.Error())
	} else if origin != nil {
		a.Source, a.Commit = origin.Source, origin.Commit
	}
	return a
}

func checkAgentName(name string) error {
	if !folder.IsName(name) {
		return setup(fmt.Errorf("an agent cannot be called %q; use small letters, digits and hyphens", name))
	}
	return nil
}

// NewAgent makes a folder in agents_dir to start from.
func (e *Engine) NewAgent(ctx context.Context, name string) (Agent, error) {
	if err := checkAgentName(name); err != nil {
		return Agent{}, err
	} else if err := folder.New(e.agentDir(name)); err != nil {
		return Agent{}, setup(err)
	}
	return e.describeAgent(ctx, e.agentDir(name)), nil
}

// InstallAgent copies a folder of this host or of GitHub into agents_dir, under
// a name or else its own. If source is the name of an installed agent, that is
// upgraded. Only with force is a copy replaced that was changed, or came from elsewhere.
func (e *Engine) InstallAgent(ctx context.Context, source, name string, force bool) (Agent, error) {
	if origin, _, _ := folder.Origin(ctx, e.agentDir(source)); origin != nil && folder.IsName(source) {
		source, name = origin.Source, cmp.Or(name, source)
	}
	source, err := folder.Source(source)
	name = cmp.Or(name, strings.ToLower(filepath.Base(source)))
	if err := cmp.Or(err, checkAgentName(name)); err != nil {
		return Agent{}, err
	} else if err := folder.Install(ctx, source, e.agentDir(name), force); err != nil {
		return Agent{}, err
	}
	return e.describeAgent(ctx, e.agentDir(name)), nil
}

func (p *parts) checkAgents(context.Context) (string, error) {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(p.config.Commands)) {
		if command := p.config.Commands[name]; command.Agent != "" {
			_, _, err := command.LoadAgent()
			errs = append(errs, err)
		}
	}
	return text.Count(len(errs), "command") + " with an agent", errors.Join(errs...)
}

// Feedback is what one agent, or one command without any, has said of its runs.
type Feedback struct {
	Agent string `json:"agent"`
	// Runs are newest first. Their text is a model's.
	Runs []control.Remark `json:"runs"`
	// Earlier and Later are the medians of the two halves of the runs. With one run, they are the same.
	Earlier Effort `json:"earlier"`
	Later   Effort `json:"later"`
}

// Effort is what a run takes.
type Effort struct {
	Seconds float64 `json:"seconds"`
	Tokens  int64   `json:"total_tokens"`
}

// Feedback gathers the retrospectives of an agent or a command, or of all for "".
func (e *Engine) Feedback(ctx context.Context, name string) ([]Feedback, error) {
	byAgent := map[string][]control.Remark{}
	err := askEach(ctx, e, control.Feedback, name, func(remarks []control.Remark, prefix string) {
		for _, r := range remarks {
			r.Job = prefix + r.Job
			byAgent[r.Agent] = append(byAgent[r.Agent], r)
		}
	})
	all := []Feedback{}
	for _, agent := range slices.Sorted(maps.Keys(byAgent)) {
		runs := slices.SortedFunc(slices.Values(byAgent[agent]), func(a, b control.Remark) int { return b.At.Compare(a.At) })
		all = append(all, Feedback{agent, runs, median(runs[len(runs)/2:]), median(runs[:(len(runs)+1)/2])})
	}
	return all, err
}

func median(runs []control.Remark) Effort {
	var seconds []float64
	var tokens []int64
	for _, r := range runs {
		seconds, tokens = append(seconds, r.Seconds), append(tokens, r.Tokens)
	}
	slices.Sort(seconds)
	slices.Sort(tokens)
	return Effort{seconds[len(runs)/2], tokens[len(runs)/2]}
}
