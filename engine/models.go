package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/wire"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// catalogue asks this host's CLI. One that runs no jobs need not have any.
func (p *parts) catalogue(ctx context.Context, provider modelapi.Provider) (agent.Catalogue, error) {
	if !p.config.Remote.Local {
		if _, err := p.openExecutor(ctx); err != nil {
			return nil, err
		}
		if _, err := p.findCLI(ctx, provider); err != nil {
			return nil, err
		}
	}
	return p.executor.Models(ctx, provider)
}

// chooseModels resolves every choice of model that is a provider's.
func (p *parts) chooseModels(ctx context.Context, provider modelapi.Provider) (string, error) {
	catalogue := sync.OnceValues(func() (agent.Catalogue, error) { return p.catalogue(ctx, provider) })
	var chosen []string
	var failures []error
	choose := func(what string, role config.Role, into *job.Model) {
		if role.Provider != provider {
			return
		}
		if role.Unlisted {
			what += " (not checked against the catalogue)"
		} else if listed, err := catalogue(); err != nil && !p.config.Remote.Local && role.Model != "" {
			what += " (left to the workers to check)"
		} else if err != nil && !p.config.Remote.Local {
			failures = []error{fmt.Errorf("%s.model is not set, and this host has no CLI to ask for its default (%w); set it to a model's ID", provider, err)}
		} else if err != nil {
			failures = []error{err}
		} else if role.Model, role.Effort, err = listed.Resolve(role.Model, role.Effort); err != nil {
			failures = append(failures, fmt.Errorf("%s: %s: %w", p.config.File, what, err))
		}
		*into, chosen = job.Model{Provider: provider, Name: role.Model, Effort: role.Effort}, append(chosen, strings.TrimSpace(what+" "+role.Model+" "+role.Effort))
		if _, priced := p.config.Budget.Cost(role.Model, modelapi.Usage{}); !priced && role.Model != "" && p.config.Budget.CountsMoney() {
			failures = append(failures, fmt.Errorf("%s: %s: %s has no price, so a budget in money cannot be kept; list it under [[prices]]", p.config.File, what, role.Model))
		}
		settings := p.config.Providers[provider]
		p.models = append(p.models, wire.Model{Model: *into, Unlisted: role.Unlisted, AllowFields: settings.AllowFields, AllowKinds: settings.AllowKinds})
	}
	choose("main", p.config.Main, &p.main)
	choose("critic", p.config.Rounds.Critic, &p.critic)
	chooseEach := func(what string, roles []config.Role, into *[]job.Model) {
		for _, role := range roles {
			if role.Provider == provider {
				*into = append(*into, job.Model{})
				choose(what, role, &(*into)[len(*into)-1])
			}
		}
	}
	chooseEach("approved_models", p.config.ApprovedModels, &p.approved)
	chooseEach("admin.user_model_choices.main", p.config.Admin.MainChoices, &p.mainChoices)
	chooseEach("admin.user_model_choices.critic", p.config.Admin.CriticChoices, &p.criticChoices)
	return strings.Join(chosen, ", "), errors.Join(failures...)
}

func (p *parts) preflight(ctx context.Context, provider modelapi.Provider) (string, error) {
	model := p.main
	if model.Provider != provider {
		model = p.critic
	}
	const ran = "a command ran in the sandbox"
	uses := func(login bool) bool {
		return slices.ContainsFunc(p.config.Accounts(), func(a config.Account) bool { return a.Provider == provider && a.Login == login })
	}
	if uses(true) {
		if err := p.executor.PreflightLogin(ctx, model, p.proof.Change); err != nil || !uses(false) {
			return ran + ", and saw neither the login nor the tunnel", err
		}
	}
	innerOff, err := p.executor.Preflight(ctx, model, p.accounts.endpoint(p.config.Providers[provider].Defaults.Account), p.proof.Change)
	switch {
	case err != nil || innerOff == "":
		return ran + ", inside the CLI's own", err
	case p.config.Sandbox.Inner == config.InnerOff:
		return ran + "; " + innerOff, nil
	}
	return "", caution{fmt.Errorf("%s, but the CLI's own second layer is off: %s", ran, innerOff)}
}
