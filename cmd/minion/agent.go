package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/text"
)

// An agentCall is one use of a verb below agent.
type agentCall struct {
	*engine.Engine
	args          []string
	name          string
	asJSON, force bool
}

func agentCommand(g *globals) *cobra.Command {
	var call agentCall
	sub := func(use, short string, args cobra.PositionalArgs, run func(agentCall, context.Context) error) *cobra.Command {
		return jsonFlag(&cobra.Command{Use: use, Short: short, Args: args, RunE: verb(func(args []string) (err error) {
			if call.Engine, err = g.localEngine(); err != nil {
				return err
			}
			ctx, stop := interruptible()
			defer stop()
			call.args = args
			return run(call, ctx)
		})}, &call.asJSON)
	}
	install := sub("install SOURCE", "Copy an agent from a folder or from GitHub, or upgrade one by its name", cobra.ExactArgs(1), agentCall.install)
	install.Example = "  minion agent install ./triage\n  minion agent install github:OWNER/REPO#main:agents/triage\n  minion agent install triage"
	install.Flags().StringVar(&call.name, "name", "", "its `name` here (default its folder's)")
	install.Flags().BoolVar(&call.force, "force", false, "replace a copy that was changed, or came from elsewhere")
	return group("agent", "Make, check and install your own agents", install,
		sub("new NAME", "Make an agent's folder to start from", cobra.ExactArgs(1), agentCall.create),
		sub("list", "List the agents, with their sources and what has changed in them", cobra.NoArgs, agentCall.list),
		sub("check [NAME | PATH]...", "Check agents and their configured parameters; by default all", cobra.ArbitraryArgs, agentCall.check),
		sub("feedback [NAME]", "Show the runs' private retrospectives, with trends in time and tokens", cobra.MaximumNArgs(1), agentCall.feedback))
}

func (c agentCall) create(ctx context.Context) error {
	a, err := c.NewAgent(ctx, c.args[0])
	return c.made(a, err, "Edit its prompt.md, and try it in a repository with")
}

func (c agentCall) install(ctx context.Context) error {
	a, err := c.InstallAgent(ctx, c.args[0], c.name, c.force)
	return c.made(a, err, "Read it, and then try it with")
}

func (c agentCall) made(a engine.Agent, err error, next string) error {
	if err != nil {
		return err
	} else if c.asJSON {
		return printJSON(a)
	}
	for _, warning := range a.Warnings {
		fmt.Fprintln(os.Stderr, "warning", text.Visible(warning))
	}
	fmt.Printf("The agent is in %s. %s `minion run %s`.\n", text.Visible(a.Dir), next, a.Name)
	return nil
}

const noAgent = "There is no agent yet; `minion agent new NAME` makes one."

func (c agentCall) list(ctx context.Context) error {
	agents, out := c.Agents(ctx), newScreen(os.Stdout)
	if c.asJSON {
		return printJSON(agents)
	} else if len(agents) == 0 {
		fmt.Fprintln(os.Stderr, noAgent)
	}
	for _, a := range agents {
		fmt.Fprintf(out, "%s  %s\n", out.paint(bold, text.Line(a.Name, 100)), text.Line(a.Description, 200))
		for _, field := range [][2]string{
			{"commands", strings.Join(a.Commands, ", ")}, {"params", strings.Join(a.Params, ", ")}, {"source", strings.TrimSpace(fmt.Sprintf("%s %.12s", a.Source, a.Commit))},
			{"drift", strings.Join(a.Drift, ", ")}, {"problem", strings.Join(a.Problems, "; ")},
		} {
			if field[1] != "" {
				fmt.Fprintf(out, "  %-9s %s\n", field[0], text.Line(field[1], 2000))
			}
		}
	}
	return nil
}

func (c agentCall) check(ctx context.Context) (err error) {
	agents := c.Agents(ctx, c.args...)
	if c.asJSON {
		err = printJSON(agents)
	} else if len(agents) == 0 {
		fmt.Fprintln(os.Stderr, noAgent)
	}
	var problems []string
	for _, a := range agents {
		if problems = append(problems, a.Problems...); c.asJSON {
			continue
		}
		for _, warning := range a.Warnings {
			fmt.Println("warning", text.Visible(warning))
		}
		fmt.Printf("%-7s %s\n", map[bool]string{true: "ok", false: "failed"}[len(a.Problems) == 0], text.Visible(a.Name))
	}
	if problems != nil {
		return usageError{errors.New(strings.Join(problems, "\n"))}
	}
	return err
}

const shownRemarks = 5

func (c agentCall) feedback(ctx context.Context) error {
	all, err := c.Feedback(ctx, strings.Join(c.args, ""))
	switch {
	case err != nil:
		return err
	case c.asJSON:
		return printJSON(all)
	case len(all) == 0:
		fmt.Fprintln(os.Stderr, "There is no retrospective yet. Each run of an agent leaves one.")
	}
	out := newScreen(os.Stdout)
	for _, f := range all {
		fmt.Fprintf(out, "%s  %s", out.paint(bold, text.Line(f.Agent, 100)), text.Count(len(f.Runs), "run"))
		if len(f.Runs) > 1 {
			fmt.Fprintf(out, "; from the earlier half to the later, %.0f s → %.0f s and %s → %s tokens", f.Earlier.Seconds, f.Later.Seconds, text.Number(f.Earlier.Tokens), text.Number(f.Later.Tokens))
		}
		fmt.Fprintln(out)
		for _, r := range f.Runs[:min(len(f.Runs), shownRemarks)] {
			fmt.Fprintln(out, out.paint(dim, fmt.Sprintf("  job %s, %s, %.0f s, %s tokens", r.Job, r.At.Local().Format(time.DateTime), r.Seconds, text.Number(r.Tokens))))
			showRetrospective(out, r.Worked, r.Confused, r.Wish)
		}
	}
	return nil
}

func showRetrospective(out screen, worked, confused, wish string) {
	fmt.Fprintf(out, "    worked    %s\n    confused  %s\n    wish      %s\n", text.Line(worked, 2000), text.Line(confused, 2000), text.Line(wish, 2000))
}
