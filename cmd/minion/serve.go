package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/minion-appliance/minion/engine"
)

func serveCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "serve", Short: "Run as a service", Args: cobra.NoArgs,
		Long: "Find and answer commands until signalled. The first SIGTERM or Ctrl-C lets running jobs\nfinish, for up to five minutes. A second one stops them. SIGHUP reloads the policies and the workers.",
		RunE: verb(func([]string) error {
			err := runEngine(g, (*engine.Engine).Serve)
			if errors.Is(err, engine.ErrBusy) {
				return fmt.Errorf("%w; stop it first, or choose another state_dir", err)
			}
			return err
		}),
	}
}

// twoSignals closes drain at the first signal, and ends ctx at the second.
func twoSignals() (ctx context.Context, drain <-chan struct{}, abort func()) {
	signals, draining := make(chan os.Signal, 2), make(chan struct{})
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, abort = context.WithCancel(context.Background())
	go func() {
		<-signals
		close(draining)
		fmt.Fprintln(os.Stderr, "minion: finishing the running jobs; signal again to stop them")
		<-signals
		signal.Stop(signals)
		abort()
	}()
	return ctx, draining, abort
}

func runEngine(g *globals, run func(*engine.Engine, context.Context, <-chan struct{}) error) error {
	e, err := g.engine()
	if err != nil {
		return err
	}
	ctx, drain, abort := twoSignals()
	defer abort()
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	go func() {
		for range hangUps {
			e.ReloadWorkers(ctx)
			e.ReloadPolicies(ctx)
		}
	}()
	return run(e, ctx, drain)
}
