package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/folder"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/local"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/engine/internal/tasklist"
	"github.com/minion-appliance/minion/engine/internal/terms"
)

// A Display follows a local run. Any of its functions may be nil.
type Display = local.Display

// A RunRequest is a job on a repository of this host. Whatever is empty has its default.
type RunRequest struct {
	// Command is one of the configuration, a default one, or the name of an agent.
	Command string
	// Action replaces the command's.
	Action string
	// Repo is a folder of the work tree; by default the current one.
	Repo string
	// Base is what a change is measured from, or what a fix starts from.
	Base string
	// Uncommitted takes the work tree as it is, in place of HEAD.
	Uncommitted bool
	Notes       string
	// Params are an agent's, each as NAME=VALUE.
	Params []string
	// Like names the configured repository whose checks, setup and review settings apply.
	Like string
	// Checks are further ones, as shell commands.
	Checks []string

	Provider, Model, Effort string
	// Critic is a provider, or "none".
	Critic string
}

// A RunResult is a local job that has ended, in any state.
type RunResult struct {
	JobDetail
	// Branch is the one that has the job's commits, if it made any.
	Branch string `json:"branch,omitempty"`
	// Rendered is the policies' version of the result's text, if they have one.
	Rendered string `json:"rendered,omitempty"`
}

// An order is a RunRequest that has been checked.
type order struct {
	RunRequest
	command config.Command
	listed  config.Repository
	repo    *source.Local
}

func (e *Engine) checkRun(ctx context.Context, r RunRequest) (o order, err error) {
	o = order{RunRequest: r, listed: config.Repository{CleanReviews: -1}}
	if o.command, err = e.config.CommandForRun(strings.ToLower(r.Command)); err != nil {
		return o, err
	}
	o.command.Action, o.command.GitHubTools = cmp.Or(request.Action(r.Action), o.command.Action), false
	if !slices.Contains(request.Actions, o.command.Action) {
		return o, fmt.Errorf("--action cannot be %q; choose one of %s", r.Action, strings.Trim(fmt.Sprint(request.Actions), "[]"))
	}
	for _, param := range r.Params {
		name, value, ok := strings.Cut(param, "=")
		if !ok || name == "" {
			return o, fmt.Errorf("--param %q needs the form NAME=VALUE", param)
		} else if o.command.Agent == "" {
			return o, fmt.Errorf("--param is for agents, and %s has none; use --notes", r.Command)
		}
		o.command.Params = append(slices.Clip(o.command.Params), folder.Param{Name: name, Typed: value, Where: "--param " + name})
	}
	if at := slices.IndexFunc(e.config.Repositories, func(each config.Repository) bool { return strings.EqualFold(each.Name, r.Like) }); at >= 0 {
		o.listed = e.config.Repositories[at]
	} else if r.Like != "" {
		return o, fmt.Errorf("--like: %s lists no repository %q", e.config.File, r.Like)
	}
	for i, check := range r.Checks {
		o.listed.Checks = append(slices.Clip(o.listed.Checks), job.Check{ID: fmt.Sprint("check-", i+1), Command: []string{"sh", "-c", check}, Dir: ".", Timeout: config.CheckTimeout})
	}
	if len(r.Checks) > 0 && !o.command.Action.Edits() {
		return o, fmt.Errorf("--check is for actions that edit, and %s does not", r.Command)
	}
	o.repo, err = source.OpenLocal(ctx, cmp.Or(r.Repo, "."))
	return o, err
}

// freeze turns a refusal into an error, since there is no thread to reply in.
func (o order) freeze(s *session, thread request.Thread, where job.Local, delivery *job.Delivery) (job.Spec, error) {
	thread.Labels = []string{}
	r := local.NewRequest(o.repo, s.ViewDir(), strings.ToLower(o.Command), o.Notes, thread)
	spec, err := terms.Freeze(s.Config, o.command, o.listed, r, terms.Given{
		Main: s.parts.main, Critic: cmp.Or(s.parts.critic, job.Model{Provider: s.Config.Rounds.Critic.Provider}), Author: local.Author, Delivery: delivery,
	})
	if spec.Local = &where; spec.Refusal != nil {
		err = fmt.Errorf("%s cannot be run: %s", o.Command, spec.Refusal.Note)
	}
	return spec, err
}

// inSession checks a request, and has use work in a slot.
func (e *Engine) inSession(ctx context.Context, r RunRequest, use func(*session, order) error) (err error) {
	o, err := e.checkRun(ctx, r)
	if err != nil {
		return setup(err)
	}
	s, err := e.openSession(ctx, config.Cast{Provider: r.Provider, Model: r.Model, Effort: r.Effort, Critic: r.Critic})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close(ctx)) }()
	s.parts.main.Provider = s.Config.Main.Provider // a dry run goes no further
	return use(s, o)
}

// pin returns what makes the job for the commits that the repository has now.
func (o order) pin(ctx context.Context, s *session) (func() (job.Spec, error), error) {
	thread, known, err := local.Choice{Base: o.Base, Uncommitted: o.Uncommitted}.Pin(ctx, o.repo, s.ViewDir(), o.command.Action)
	switch blank := strings.TrimSpace(o.Notes) == "" && o.command.Agent == ""; {
	case o.command.Action == request.Deliver && len(tasklist.Parse([]byte(o.Notes)).Open()) == 0:
		err = errors.New("deliver needs a task list in --notes; `minion loop FILE` takes one from a file")
	case o.command.Action == request.Deliver:
		thread.Description, o.Notes = o.Notes, ""
	case o.command.Action.Edits() && blank:
		o.Notes = "Mend the most serious defect that you can prove, and nothing else."
	}
	return func() (job.Spec, error) {
		return o.freeze(s, thread, job.Local{GitDir: o.repo.GitDir, Known: known}, nil)
	}, setup(err)
}

// Run does one job on a private copy of a repository, with no GitHub. It never
// touches the work tree, the index or a branch that exists. Once ctx is done the
// job is stopped. A job that fails is no error.
func (e *Engine) Run(ctx context.Context, r RunRequest, display Display) (result RunResult, _ error) {
	err := e.inSession(ctx, r, func(s *session, o order) error {
		freeze, err := o.pin(ctx, s)
		if err == nil {
			result, err = s.do(ctx, display, freeze)
		}
		return err
	})
	return result, err
}

// Prompt returns what Run would first send to the model. It needs no key and no CLI.
func (e *Engine) Prompt(ctx context.Context, r RunRequest) (prompt string, _ error) {
	err := e.inSession(ctx, r, func(s *session, o order) error {
		freeze, err := o.pin(ctx, s)
		if err != nil {
			return err
		}
		spec, err := freeze()
		if err := cmp.Or(err, s.parts.policies.Load(ctx, s.Config.Policies)); err != nil {
			return setup(err)
		}
		spec.Policies = s.parts.policies.Current()
		prompt, err = s.Runner.FirstPrompt(ctx, job.Job{Spec: spec})
		return err
	})
	return prompt, err
}
