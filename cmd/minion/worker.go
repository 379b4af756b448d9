package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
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
		Long: "Connect to an orchestrator, prove the sandbox and the CLIs, and take jobs. --config is the worker's\nfile, by default minion/worker.toml in ~/.config, then in /etc. The first SIGTERM lets its jobs finish.\n\nlist, revoke and token are for the orchestrator.",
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
	command.AddCommand(workerTokenCommand(g), workerListCommand(g), workerProvisionCommand(), &cobra.Command{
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
	var url, out, image string
	command := &cobra.Command{
		Use: "token NAME", Short: "Make a worker's token and its file; an earlier token stops working", Args: cobra.ExactArgs(1),
		RunE: verb(func(args []string) error {
			e, err := g.engine()
			if err != nil {
				return err
			}
			return e.IssueToken(args[0], url, func(file []byte) error {
				switch {
				case out != "":
					return writeNew(out, file, "Move it to the worker's host, and run `minion worker --config FILE` there.")
				case image != "":
					content, err := engine.ConfigurationDisk(file)
					if err != nil {
						return err
					}
					return writeNew(image, content, "Attach it to the executor's VM, or copy it onto a USB stick with dd.")
				}
				_, err := os.Stdout.Write(file)
				return err
			})
		}),
	}
	command.Flags().StringVar(&url, "url", "", "the `URL` at which the worker reaches this host (default remote_executor.url)")
	command.Flags().StringVar(&out, "out", "", "the new `file` to write (default stdout)")
	command.Flags().StringVar(&image, "disk", "", "write it as a configuration disk for the executor image, to a new `file`")
	command.MarkFlagsMutuallyExclusive("out", "disk")
	return command
}

func writeNew(path string, content []byte, next string) error {
	if err := mustBeNew(path); err != nil {
		return err
	}
	if err := disk.Replace(path, content); err != nil {
		return err
	}
	fmt.Printf("Wrote %s. %s\n", path, next)
	return nil
}

func workerProvisionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "provision", Short: "Shut this machine's firewall on all but its orchestrator (for minion-provision.service)", Args: cobra.NoArgs,
		RunE: verb(func([]string) error {
			dir := os.Getenv("RUNTIME_DIRECTORY")
			if filepath.Base(dir) != "minion-provision" {
				return usageError{errors.New("this would cut the machine off from all but an orchestrator, so only minion-provision.service may run it; see docs/images.md")}
			}
			ctx, stop := interruptible()
			defer stop()
			return engine.Provision(ctx, dir, logger())
		}),
	}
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
