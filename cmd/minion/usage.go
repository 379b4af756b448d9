package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/minion-appliance/minion/engine"
)

func usageCommand(g *globals) *cobra.Command {
	var q engine.UsageQuery
	var dir string
	var asJSON, asCSV bool
	command := jsonFlag(&cobra.Command{
		Use: "usage", Short: "Report tokens and estimated cost, whether or not the service runs", Args: cobra.NoArgs,
		RunE: verb(func([]string) error {
			report, err := readUsage(g, dir, q)
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(report)
			case asCSV:
				return report.WriteCSV(os.Stdout)
			case report.Totals.Calls == 0:
				fmt.Fprintln(os.Stderr, "No call matches.")
			case report.Totals.Unpriced > 0:
				defer fmt.Fprintln(os.Stderr, "Cost is estimated from [[prices]] in the configuration, which lacks a model that was used; --group-by model shows which.")
			}
			return report.WriteTable(os.Stdout)
		}),
	}, &asJSON)
	flags := command.Flags()
	flags.StringVar(&q.Repo, "repo", "", "only the repository of this `name`")
	flags.StringVar(&q.RepositoryID, "repository-id", "", "only the repository of this `ID`, under any name")
	flags.StringVar(&q.User, "user", "", "only the requester of this `login`")
	flags.StringVar(&q.RequesterID, "requester-id", "", "only the requester of this `ID`, under any login")
	flags.StringVar(&q.Service, "provider", "", "only this `CLI`: codex or claude")
	flags.StringVar(&q.Service, "service", "", "another name for --provider, which takes a `CLI`")
	flags.StringVar(&q.Model, "model", "", "only this `model`")
	flags.StringVar(&q.From, "from", "", "only calls that began at or after this `date` (UTC) or time (RFC 3339)")
	flags.StringVar(&q.To, "to", "", "only calls that began before this `date` or time")
	flags.StringVar(&q.GroupBy, "group-by", "repo,user,action",
		"`dimensions` among repo, repository_id, user, requester_id, service, model, role, action,\ncommand, day and month; or none, for a row for each job")
	flags.StringVar(&dir, "dir", "", "read this state `folder`, and no configuration")
	flags.BoolVar(&asCSV, "csv", false, "print CSV")
	command.MarkFlagsMutuallyExclusive("json", "csv")
	return command
}

func readUsage(g *globals, dir string, q engine.UsageQuery) (engine.UsageReport, error) {
	if dir != "" && g.config != "" {
		return engine.UsageReport{}, usageError{errors.New("--dir reads no configuration; leave it out, or --config")}
	} else if dir != "" {
		return engine.UsageIn(context.Background(), dir, q)
	}
	e, err := g.localEngine()
	if err != nil {
		return engine.UsageReport{}, err
	}
	return e.Usage(context.Background(), q)
}
