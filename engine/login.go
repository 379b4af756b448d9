package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/broker"
	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/login"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/sandbox"
	"github.com/minion-appliance/minion/internal/text"
)

// Login runs a CLI's own login, which talks to a person on in and out, and
// keeps what it saves. role is "main" or "critic" for the account of that role.
// If it is empty, the provider's only login is meant. Until the new login is
// complete, the old one stays.
func (e *Engine) Login(ctx context.Context, provider, role string, in io.Reader, out io.Writer) error {
	account, err := loginAccount(e.config, provider, job.Role(strings.ToLower(role)))
	if err != nil {
		return setup(err)
	}
	if err := e.ownStateDir(); err != nil {
		return err
	}
	sandbox.ShareFiles()
	p := &parts{config: e.config}
	if _, err = p.openExecutor(ctx); err == nil {
		_, err = p.findCLI(ctx, account.Provider)
	}
	if err != nil {
		return setup(err)
	}
	saved := login.At(e.config.LoginDir(account), account)
	fresh, err := executor.Scratch(filepath.Dir(saved.Dir))
	if err != nil {
		return setup(fmt.Errorf("state_dir: %w; choose a folder that this user can write", err))
	}
	defer func() { _ = sandbox.Remove(fresh) }() // it is as private as the login

	tunnel := broker.Tunnel{Hosts: saved.Hosts, Refused: func(target string) { e.log.Warn("the CLI could not connect", "to", text.Line(target, 300)) }}
	if err = p.executor.SignIn(ctx, account.Provider, fresh, tunnel, in, out); err == nil {
		err = saved.Adopt(ctx, fresh, func() { e.log.Info("waiting for a call that uses the old login") })
	}
	if err != nil {
		return fmt.Errorf("nothing was changed, since the login did not finish: %w; run %s again", err, saved.Remedy())
	}
	if e.log.Info("saved the login", "folder", saved.Dir); !account.Login {
		e.log.Warn(fmt.Sprintf(`to use it, set auth = "login" under [%s] in %s, and remove the key there`, account.Section(), e.config.File))
	}
	return nil
}

// loginAccount picks the account that a login is for.
func loginAccount(c *config.Config, name string, role job.Role) (config.Account, error) {
	provider, err := modelapi.ParseProvider(name)
	if err != nil {
		return config.Account{}, err
	}
	logins := slices.DeleteFunc(c.Accounts(), func(a config.Account) bool { return !a.Login || a.Provider != provider })
	switch {
	case role == job.Main || role == job.CriticRole:
		if account := c.Account(role, provider); account.Login && (role == job.Main && c.Main.Provider == provider || role == job.CriticRole && c.Rounds.Critic.Provider == provider) {
			return account, nil
		}
		return config.Account{}, fmt.Errorf(`the role %s does not use a login of %s; set main or adversarial to that, and auth = "login" under [%[1]s_settings]`, role, provider)
	case role != "":
		return config.Account{}, fmt.Errorf("%q is not a role; use main or critic", role)
	case len(logins) == 1:
		return logins[0], nil
	case len(logins) > 1 && logins[0].Owner != "" && logins[1].Owner != "":
		return config.Account{}, errors.New("each role has its own login; add --role main or --role critic")
	}
	return c.Providers[provider].Defaults.Account, nil
}
