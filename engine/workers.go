package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/control"
	"github.com/minion-appliance/minion/engine/internal/pool"
)

// A WorkerStatus is one worker as the orchestrator sees it.
type WorkerStatus = pool.Status

// Workers lists the configured workers, and those of the fleet that exist now.
func (e *Engine) Workers(ctx context.Context) ([]WorkerStatus, error) {
	workers, err := ask(ctx, e, control.Workers, struct{}{})
	if workers != nil || (err != nil && !errors.Is(err, control.ErrNoStore)) {
		return workers, err
	}
	idle := pool.New(e.config, e.log)
	idle.SetWorkers(ctx, e.config.Remote.Workers)
	return idle.Workers(), nil
}

// ownToken finds a worker whose token minion makes.
func (e *Engine) ownToken(name string) error {
	workers := e.config.Remote.Workers
	switch at := slices.IndexFunc(workers, func(p config.Profile) bool { return p.Name == name }); {
	case at < 0:
		return setup(fmt.Errorf("%s has no worker %q; add one as below, and see docs/workers.md\n\n[remote_executor]\nlisten = \":8443\"\nurl = \"https://THIS-HOST:8443\"\n\n[[workers]]\nname = %[2]q", e.config.File, name))
	case workers[at].Token.IsSet():
		return setup(fmt.Errorf("the token of %s is set in %s; change or remove it there", name, e.config.File))
	}
	return nil
}

// IssueToken makes a new token for a configured worker, and has deliver take
// the worker's file. Only then does it replace the old one, which cuts that
// worker off. url may be empty if the configuration has it.
func (e *Engine) IssueToken(name, url string, deliver func(file []byte) error) error {
	c := e.config
	if err := e.ownToken(name); err != nil {
		return err
	}
	if url = cmp.Or(url, c.Remote.URL); url == "" {
		return setup(errors.New("the worker must be told the address at which it reaches this host; set remote_executor.url, or pass --url"))
	}
	var identity *pool.Identity
	if err := control.AsOwner(c.StateDir, func() (err error) {
		identity, err = pool.LoadIdentity(c)
		return err
	}); err != nil {
		return setup(err)
	}
	token := pool.NewToken()
	file := config.WorkerFile(name, url, token, identity.Pin)
	if _, err := config.ParseWorker(filepath.Join(c.WorkersDir(), name), file); err != nil {
		return setup(fmt.Errorf("%q is not an address such as https://minion.example.com:8443", url))
	}
	if err := deliver(file); err != nil {
		return err
	}
	return control.AsOwner(c.StateDir, func() error { return pool.SaveToken(c, name, token) })
}

// RevokeToken removes a worker's token. A running service cuts it off within a second or two.
func (e *Engine) RevokeToken(name string) error {
	if !slices.ContainsFunc(e.config.Remote.Workers, func(p config.Profile) bool { return p.Name == name }) {
		return setup(fmt.Errorf("%s has no worker %q; `minion worker list` shows those that it has", e.config.File, name))
	}
	if err := e.ownToken(name); err != nil {
		return err
	}
	if err := pool.RemoveToken(e.config, name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// ReloadWorkers has a running Serve or Once read the configuration's workers
// again. If that fails it keeps the old ones. Either is logged.
func (e *Engine) ReloadWorkers(ctx context.Context) {
	r := e.running.Load()
	if r == nil || e.config.Remote.Listen == "" {
		return
	}
	c, err := config.Load(e.config.File)
	if err != nil {
		e.log.Error("the workers are not reloaded, and the old ones stay", "cause", err)
		return
	}
	r.pool.SetWorkers(ctx, c.Remote.Workers)
	e.log.Info("workers reloaded", "workers", len(c.Remote.Workers))
}

// workerSteps verify the orchestrator's side. Each worker proves its own when it connects.
func (p *parts) workerSteps() (steps []step) {
	c := p.config
	if c.Remote.CertFile != "" {
		steps = append(steps, step{"workers' certificate", nil, func(context.Context) (string, error) {
			_, err := pool.LoadIdentity(c)
			return c.Remote.CertFile, err
		}})
	}
	owners := map[[sha256.Size]byte]string{}
	for _, profile := range c.Remote.Workers {
		steps = append(steps, step{"worker " + profile.Name, nil, func(ctx context.Context) (string, error) {
			digest, err := pool.Digest(ctx, c, profile)
			if err != nil {
				return "", caution{fmt.Errorf("%s cannot connect: %w", profile.Name, err)}
			} else if other := owners[digest]; other != "" {
				return "", fmt.Errorf("%s has the token of %s; give each its own", profile.Name, other)
			}
			owners[digest] = profile.Name
			return "has a token; `minion worker list` says whether it is connected", nil
		}})
	}
	if c.Remote.Fleet != nil {
		steps = append(steps, step{"fleet", nil, func(context.Context) (string, error) {
			return "its command is there and its template is valid; nothing was launched", pool.CheckFleet(c)
		}})
	}
	return steps
}
