package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/disk"
)

func workerCommand(g *globals) *cobra.Command {
	var once bool
	command := &cobra.Command{
		Use: "worker", Short: "Run jobs for an orchestrator on another host", Args: cobra.NoArgs,
		Long: "Connect to an orchestrator, prove the sandbox and the CLIs, and take jobs. --config is the worker's\nfile, by default minion/worker.toml in ~/.config, then in /etc. The first SIGTERM lets its jobs finish.\n\nThe verbs below are for the orchestrator.",
		RunE: verb(func([]string) error {
			ctx, drain, abort := twoSignals()
			defer abort()
			err := engine.Worker{File: g.config, Once: once, Log: logger()}.Run(ctx, drain)
			if errors.Is(err, engine.ErrBusy) {
				return fmt.Errorf("%w; stop it first, or choose another work_root", err)
			}
			return err
		}),
	}
	command.Flags().BoolVar(&once, "once", false, "take one job, and exit")
	command.AddCommand(workerTokenCommand(g), workerListCommand(g), &cobra.Command{
		Use: "revoke NAME", Short: "Remove a worker's token, which cuts it off", Args: cobra.ExactArgs(1),
		RunE: verb(func(args []string) error {
			e, err := g.engine()
			if err == nil {
				err = e.RevokeToken(args[0])
			}
			if err == nil {
				fmt.Printf("%s has no token now.\n", args[0])
			}
			return err
		}),
	})
	return command
}

func workerTokenCommand(g *globals) *cobra.Command {
	var url, out string
	command := &cobra.Command{
		Use: "token NAME", Short: "Make a worker's token and its file; an earlier token stops working", Args: cobra.ExactArgs(1),
		RunE: verb(func(args []string) error {
			e, err := g.engine()
			if err != nil {
				return err
			}
			return e.IssueToken(args[0], url, func(file []byte) error {
				if out == "" {
					_, err := os.Stdout.Write(file)
					return err
				}
				if err := mustBeNew(out); err != nil {
					return err
				}
				if err := disk.Replace(out, file); err != nil {
					return err
				}
				fmt.Printf("Wrote %s. Move it to the worker's host, and run `minion worker --config FILE` there.\n", out)
				return nil
			})
		}),
	}
	command.Flags().StringVar(&url, "url", "", "the `URL` at which the worker reaches this host (default remote_executor.url)")
	command.Flags().StringVar(&out, "out", "", "the new `file` to write (default stdout)")
	return command
}

func workerListCommand(g *globals) *cobra.Command {
	var asJSON bool
	return jsonFlag(&cobra.Command{
		Use: "list", Short: "List the workers and their jobs", Args: cobra.NoArgs,
		RunE: verb(func([]string) error {
			e, err := g.engine()
			if err != nil {
				return err
			}
			workers, err := e.Workers(context.Background())
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(workers)
			case len(workers) == 0:
				fmt.Fprintln(os.Stderr, "There are no workers.")
				return nil
			}
			table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "NAME\tSTATE\tJOBS\tADDRESS")
			for _, w := range workers {
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", w.Name, w.State, strings.Join(w.Jobs, " "), w.Address)
			}
			return table.Flush()
		}),
	}, &asJSON)
}
