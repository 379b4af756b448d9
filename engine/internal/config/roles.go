package config

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/budget"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// NoBudget is a number of tokens that no job reaches.
const NoBudget = 1 << 40

// A Role is who does one part of a job. An empty model or effort is the default.
type Role struct {
	Provider      modelapi.Provider
	Model, Effort string
	// Unlisted says that the model need not be in the CLI's catalogue.
	Unlisted bool
	Account  Account
}

// A Provider holds the settings of one CLI, and the defaults of its roles.
type Provider struct {
	Defaults                Role
	Command                 string
	AllowFields, AllowKinds []string
}

// An Account is who pays for a call, and where it is sent.
type Account struct {
	Provider modelapi.Provider
	// Owner is the one role that uses it, or empty for the provider's account.
	Owner job.Role
	// Login says that the CLI's saved login is used, and neither Key nor BaseURL.
	Login   bool
	Key     Secret
	BaseURL string
	Headers map[string]string
	// FoundIn is the file of the user's own CLI, if a local run takes its login or its key from there.
	FoundIn string
	// Borrowed is the file of the user's own login, for a local run that has found no other.
	Borrowed string
}

// String names the account: "codex", or "critic-codex".
func (a Account) String() string {
	return strings.TrimPrefix(string(a.Owner)+"-"+string(a.Provider), "-")
}

// Section is where the file sets the account.
func (a Account) Section() string {
	if a.Owner == "" {
		return string(a.Provider)
	}
	return string(a.Owner) + "_settings"
}

// Account is the one that pays for a role's calls to a provider. A job keeps
// the provider that it was accepted with, which may no longer be the role's.
func (c *Config) Account(role job.Role, p modelapi.Provider) Account {
	configured := c.Main
	if role == job.CriticRole && c.Rounds.Critic.Provider != "" { // otherwise the main model is its own critic
		configured = c.Rounds.Critic
	}
	if configured.Provider != p {
		return c.Providers[p].Defaults.Account
	}
	return configured.Account
}

// Accounts lists those that a role uses.
func (c *Config) Accounts() []Account {
	if critic := c.Rounds.Critic; critic.Provider != "" && critic.Account.String() != c.Main.Account.String() {
		return []Account{c.Main.Account, critic.Account}
	}
	return []Account{c.Main.Account}
}

// KnownAccounts lists the unused ones too. One may stand twice.
func (c *Config) KnownAccounts() []Account {
	return append(c.Accounts(), c.Providers[modelapi.Codex].Defaults.Account, c.Providers[modelapi.Claude].Defaults.Account)
}

// UsesLogin reports whether any role's traffic is hidden from the broker.
func (c *Config) UsesLogin() bool {
	return slices.ContainsFunc(c.Accounts(), func(a Account) bool { return a.Login })
}

// LoginDir is where an account's login is kept.
func (c *Config) LoginDir(a Account) string {
	if state, err := UserStateDir(); a.Borrowed != "" && err == nil {
		return filepath.Join(state, "logins", "borrowed-"+a.String())
	}
	return filepath.Join(c.StateDir, "logins", a.String())
}

func (l *loader) provider(p modelapi.Provider, f fileProvider) Provider {
	section := string(p)
	if f.Effort != "" && f.ReasoningEffort != "" {
		l.fail(section+".effort", "and %s.reasoning_effort are the same setting; remove one", section)
	}
	return Provider{Command: l.program(f.Command), AllowFields: f.AllowFields, AllowKinds: f.AllowKinds, Defaults: Role{
		Provider: p, Model: l.modelName(section+".model", f.Model), Unlisted: f.UnlistedModel,
		Effort: cmp.Or(l.modelName(section+".effort", f.Effort), l.modelName(section+".reasoning_effort", f.ReasoningEffort)),
		Account: l.account(Account{Provider: p, BaseURL: ownSetUps[p].url}, fileRoleSettings{
			Auth: f.Auth, APIKey: f.APIKey, APIKeyFile: f.APIKeyFile, BaseURL: f.BaseURL, Headers: f.Headers,
		}),
	}}
}

// account fills in an account that has only its name and its default endpoint.
func (l *loader) account(a Account, f fileRoleSettings) Account {
	section := a.Section()
	a.Login = choice(l, section+".auth", cmp.Or(strings.TrimSpace(f.Auth), "api_key"), "api_key", "login") == "login"
	a.Key = l.secret(section+".api_key", f.APIKey, f.APIKeyFile)
	a.Headers = l.headers(section+".headers", f.Headers)
	if f.BaseURL != "" {
		a.BaseURL = l.modelEndpoint(section+".base_url", f.BaseURL, a)
	}
	a.bindEnvironmentKey()
	for key, set := range map[string]bool{
		"api_key": f.APIKey != "", "api_key_file": f.APIKeyFile != "", "base_url": f.BaseURL != "", "headers": len(f.Headers) > 0,
	} {
		if a.Login && set {
			l.fail(section+"."+key, `cannot go with auth = "login", which reaches the provider's own hosts with no key; remove one`)
		}
	}
	if a.Owner != "" && !a.Login && f.APIKey+f.APIKeyFile == "" { // or the provider's key would be sent somewhere else
		l.fail(section+".api_key_file", "is missing; a role with its own account needs its own key, and for an endpoint that takes none, api_key = %q", noKey)
	}
	return a
}

// noKey is the api_key of an endpoint that takes none.
const noKey = "none"

// modelEndpoint allows plain HTTP beyond loopback only if the account has no secret to send.
func (l *loader) modelEndpoint(key, address string, a Account) string {
	if keyless := a.Key.inline == noKey && len(a.Headers) == 0; isUnencrypted(address) && !keyless {
		l.fail(key, "would send the key unencrypted; use https://, or for an endpoint that takes no key, api_key = %q and no headers", noKey)
		return ""
	}
	return l.endpoint(key, address, true)
}

// bindEnvironmentKey lets the account use the environment's key only if its
// endpoint is on the host to which the user's own CLI would send that key.
func (a *Account) bindEnvironmentKey() {
	a.Key.variables, a.Key.withheld = a.Provider.KeyVariables(), nil
	own := ownSetUps[a.Provider]
	if hostOf(a.BaseURL) != hostOf(cmp.Or(os.Getenv(own.urlVariable), own.url)) {
		a.Key.variables, a.Key.withheld = nil, a.Provider.KeyVariables()
	}
}

var modelPattern = regexp.MustCompile(`^([A-Za-z0-9][A-Za-z0-9._:/@\[\]-]{0,127})?$`)

func (l *loader) modelName(key, name string) string {
	if !modelPattern.MatchString(name) {
		l.fail(key, "must be one word of letters, digits and punctuation such as . _ - : /")
	}
	return name
}

func (f fileRoleSettings) hasAccount() bool {
	return f.Auth+f.APIKey+f.APIKeyFile+f.BaseURL != "" || len(f.Headers) > 0
}

func (f fileRoleSettings) isSet() bool {
	return f.hasAccount() || f.Model+f.Effort != "" || f.UnlistedModel
}

// role lays a role's own settings over those of its provider.
func (l *loader) role(role job.Role, key, provider string, f fileRoleSettings, providers map[modelapi.Provider]Provider) Role {
	r := providers[choice(l, key, provider, modelapi.Providers...)].Defaults
	own := Account{Provider: r.Provider, Owner: role, BaseURL: r.Account.BaseURL}
	section := own.Section()
	r.Model = cmp.Or(l.modelName(section+".model", f.Model), r.Model)
	r.Effort = strings.ToLower(cmp.Or(l.modelName(section+".effort", f.Effort), r.Effort))
	if r.Provider != "" && f.hasAccount() {
		if r.Account = l.account(own, f); !r.Account.Login && f.BaseURL == "" && l.written[string(r.Provider)+".base_url"] {
			l.fail(section+".base_url", "is missing; say where this role's own key is to be sent, since %s.base_url is set", r.Provider)
		}
	}
	if f.UnlistedModel {
		r.Unlisted = true
	} else {
		section = string(r.Provider)
	}
	if r.Unlisted && r.Model == "" {
		l.fail(section+".unlisted_model", "needs %s.model to be set", section)
	}
	return r
}

// yieldToLogins turns off, or refuses, what a login cannot go with.
func (l *loader) yieldToLogins(c *Config) {
	for _, a := range c.Accounts() {
		if !a.Login {
			continue
		}
		key := a.Section() + ".auth"
		for _, limit := range meteredBudgets {
			if l.written[limit] && !l.isZero(limit) {
				l.fail(limit, `cannot be enforced with %s = "login", whose traffic the broker cannot read; remove it, or use an API key`, key)
			}
		}
		if c.Remote.Listen != "" {
			l.fail(key, `cannot be "login" with remote_executor: a login never leaves this host; use an API key`)
		}
		if c.Sandbox.Inner == InnerOff {
			l.fail("sandbox.inner", `cannot be "off" with %s = "login": the CLI's own sandbox is what hides the login from the model`, key)
		}
		l.warn(key, `is "login", whose traffic the broker cannot read: there is no token budget within its calls, and usage is the CLI's own report`)
	}
	c.dropBudgetsOfLogins()
}

// dropBudgetsOfLogins keeps the defaults for as long as any role pays with a key.
func (c *Config) dropBudgetsOfLogins() {
	if !slices.ContainsFunc(c.Accounts(), func(a Account) bool { return !a.Login }) {
		c.Budget = budget.Terms{Prices: c.Budget.Prices, Job: budget.Amount{Tokens: NoBudget}, RequesterHourlyJobs: c.Budget.RequesterHourlyJobs}
	}
}
