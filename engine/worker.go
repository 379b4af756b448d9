package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/broker"
	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/engine/internal/wire"
	"github.com/minion-appliance/minion/engine/internal/worker"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/sandbox"
	"github.com/minion-appliance/minion/internal/tools"
)

// A Worker runs jobs for an orchestrator on another host.
type Worker struct {
	// File is its configuration; empty for the default, or the environment.
	File string
	// Once has it take one job, and return.
	Once bool
	Log  *slog.Logger
}

// Run takes jobs. Once drain is closed it takes no more, and returns when its
// own are over. Once ctx is done it ends them at once. drain may be nil.
func (w Worker) Run(ctx context.Context, drain <-chan struct{}) error {
	c, err := config.LoadWorker(w.File)
	if err != nil {
		return setup(err)
	}
	for _, warning := range c.Warnings {
		w.Log.Warn(warning)
	}
	token, err := c.Token.Read(ctx)
	if err != nil {
		return setup(err)
	}
	sandbox.ShareFiles()
	lock, err := takeFolder("work_root", c.WorkDir, "worker.lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	// A host's start must not wait for another host, which may be down.
	defer notifyReady(w.Log, drain, func() {})()
	err = (&worker.Worker{
		Config: c, Token: token, Log: w.Log, Once: w.Once, Mirrors: source.NewMirrors(filepath.Join(c.WorkDir, "mirrors"), source.DefaultLimits),
		Preflight: func(ctx context.Context, terms wire.Terms) (executor.Executor, error) {
			return w.preflight(ctx, c, token, terms)
		},
	}).Run(ctx, drain)
	if errors.Is(err, worker.ErrRefused) {
		return setup(err)
	}
	return err
}

// preflight proves Git, the sandbox, and each CLI with its models, as a local executor is proved.
func (w Worker) preflight(ctx context.Context, c *config.Worker, token string, terms wire.Terms) (executor.Executor, error) {
	if slices.ContainsFunc(c.Sandbox.Env, func(variable string) bool { return strings.Contains(variable, token) }) {
		return nil, errors.New("sandbox.env holds the worker's token, which the model could read; remove it")
	}
	if err := executor.Sweep(c.WorkDir); err != nil {
		w.Log.Warn("cannot remove old workspaces", "cause", err)
	}
	local, err := newLocal(c.Commands[modelapi.Codex], c.Sandbox, c.WorkDir)
	if err != nil {
		return nil, err
	}
	scratch, err := executor.Scratch(c.WorkDir)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	proof, err := source.ProveGit(ctx, scratch)
	if err != nil {
		return nil, err
	}
	for _, provider := range modelapi.Providers {
		models := slices.DeleteFunc(slices.Clone(terms.Models), func(m wire.Model) bool { return m.Provider != provider })
		if len(models) == 0 {
			continue
		}
		cli, err := tools.Find(provider, c.Commands[provider])
		if err != nil {
			return nil, err
		}
		local.Add(provider, cli)
		if err := local.Conceals(c.PrivatePaths()); err != nil {
			return nil, err
		}
		if err := knowsModels(ctx, local, provider, models); err != nil {
			return nil, err
		}
		innerOff, err := local.Preflight(ctx, models[0].Model, broker.Upstream{Provider: provider, AllowFields: models[0].AllowFields, AllowKinds: models[0].AllowKinds}, proof.Change)
		if err != nil {
			return nil, err
		} else if innerOff != "" && c.Sandbox.Inner != config.InnerOff {
			w.Log.Warn("the CLI's own second layer is off", "cli", provider, "cause", innerOff)
		}
	}
	w.Log.Info("the preflight has passed", "sandbox", local.Describe())
	return local, nil
}

func knowsModels(ctx context.Context, local *executor.Local, provider modelapi.Provider, models []wire.Model) error {
	catalogue := sync.OnceValues(func() (agent.Catalogue, error) { return local.Models(ctx, provider) })
	for _, m := range models {
		if m.Unlisted {
			continue
		}
		listed, err := catalogue()
		if err != nil {
			return err
		}
		if id, _, err := listed.Resolve(m.Name, m.Effort); err != nil {
			return fmt.Errorf("the orchestrator's choice does not suit this worker's %s: %w", provider, err)
		} else if id != m.Name {
			return fmt.Errorf("%s is an alias, which the broker would refuse; set the model to %s on the orchestrator", m.Name, id)
		}
	}
	return nil
}
