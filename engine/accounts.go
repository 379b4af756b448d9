package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/minion-appliance/minion/engine/internal/broker"
	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/login"
	"github.com/minion-appliance/minion/engine/internal/work"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// accounts finds the keys and logins that the configuration names.
type accounts struct {
	config *config.Config
	logins map[string]*login.Login // by the account's name
}

func newAccounts(c *config.Config) accounts {
	a := accounts{c, map[string]*login.Login{}}
	for _, account := range c.KnownAccounts() {
		a.logins[account.String()] = login.At(c.LoginDir(account), account)
	}
	return a
}

func (a accounts) endpoint(account config.Account) broker.Upstream {
	settings := a.config.Providers[account.Provider]
	return broker.Upstream{
		Provider: account.Provider, BaseURL: account.BaseURL, Headers: account.Headers, Section: account.Section(),
		AllowFields: settings.AllowFields, AllowKinds: settings.AllowKinds,
	}
}

// upstream reads the key anew, so that replacing its file mends waiting jobs.
func (a accounts) upstream(ctx context.Context, account config.Account) (_ broker.Upstream, err error) {
	upstream := a.endpoint(account)
	upstream.Key, err = account.Key.Read(ctx)
	return upstream, err
}

func (a accounts) open(ctx context.Context, role job.Role, provider modelapi.Provider) (work.Account, error) {
	account := a.config.Account(role, provider)
	if !account.Login {
		upstream, err := a.upstream(ctx, account)
		return work.Account{Upstream: upstream}, err
	}
	if !slices.ContainsFunc(a.config.Accounts(), func(used config.Account) bool { return used.Login && used.Provider == provider }) {
		// No preflight has shown that the login would be hidden.
		return work.Account{}, job.Fail(job.CallFailed, "the job was accepted for %s, whose login no role uses any longer", provider)
	}
	return work.Account{Login: a.logins[account.String()]}, nil
}

// secrets returns every key and token that can be read, used or not.
func (a accounts) secrets(ctx context.Context) (secrets []string) {
	for _, account := range a.config.KnownAccounts() {
		key, _ := account.Key.Read(ctx)
		secrets = append(append(secrets, key), a.logins[account.String()].Secrets()...)
	}
	return secrets
}

// accountSteps verify that each account in use has its key or its login.
func (p *parts) accountSteps() (steps []step) {
	for _, account := range p.config.Accounts() {
		s := step{account.String() + " key", nil, func(ctx context.Context) (string, error) {
			_, err := account.Key.Read(ctx)
			return "is set", err
		}}
		if account.Login {
			s = step{account.String() + " login", nil, func(context.Context) (string, error) {
				return "is saved; only a call shows whether the provider still takes it", p.accounts.logins[account.String()].Verify()
			}}
		}
		steps = append(steps, s)
	}
	return steps
}

// endpointSteps ask each endpoint whether it takes its key.
func (p *parts) endpointSteps() (steps []step) {
	for _, account := range slices.DeleteFunc(p.config.Accounts(), func(a config.Account) bool { return a.Login }) {
		steps = append(steps, step{account.String() + " endpoint", []string{account.String() + " key"}, func(ctx context.Context) (string, error) {
			ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
			defer cancel()
			upstream, err := p.accounts.upstream(ctx, account)
			if err == nil {
				err = upstream.Verify(ctx, broker.NewTransport(), p.modelsPaidBy(account))
			}
			if errors.Is(err, broker.ErrUnconfirmed) {
				return "", caution{err}
			}
			return upstream.BaseURL + " accepts the key", err
		}})
	}
	return steps
}

// modelsPaidBy names the models of the roles that use an account.
func (p *parts) modelsPaidBy(account config.Account) (names []string) {
	for role, model := range map[job.Role]job.Model{job.Main: p.main, job.CriticRole: p.critic} {
		if model.Name != "" && p.config.Account(role, model.Provider).String() == account.String() {
			names = append(names, model.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
