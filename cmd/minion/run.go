package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/text"
)

// runFlags registers what run and loop share.
func runFlags(flags *pflag.FlagSet, r *engine.RunRequest) {
	flags.StringVar(&r.Notes, "notes", "", "`text` that says what to do, or guides the work")
	flags.StringArrayVar(&r.Params, "param", nil, "an agent's parameter, as `NAME=VALUE`; may be repeated")
	flags.StringArrayVar(&r.Checks, "check", nil, "a shell `command` that a change must pass; may be repeated")
	flags.StringVar(&r.Like, "like", "", "use the checks, setup and review settings of this configured `owner/name`")
	flags.StringVar(&r.Provider, "provider", "", "the main `CLI`: codex or claude (default the one that has a key or a login)")
	flags.StringVar(&r.Critic, "critic", "", "the critic's `CLI`: codex, claude or none (default the configuration's)")
	flags.StringVar(&r.Model, "model", "", "the main `model`")
	flags.StringVar(&r.Effort, "effort", "", "its reasoning `effort`")
}

func runCommand(g *globals) *cobra.Command {
	var r engine.RunRequest
	var asJSON, dry bool
	command := jsonFlag(&cobra.Command{
		Use: "run COMMAND", Short: "Run a command or an agent on a local repository, without GitHub", Args: cobra.ExactArgs(1),
		Long: "Run review, fix, audit, another command or an agent on a private copy of a repository. An answer is\nprinted, and a fix becomes a new branch. " +
			"Your work tree, index and current branch are never touched.\nIt uses your key or login, and needs no configuration file.",
		Example: "  minion run review --uncommitted\n  minion run fix --notes 'Round the discount down' --check 'go test ./...'",
		RunE: verb(func(args []string) error {
			e, err := g.localEngine()
			if r.Command = args[0]; err != nil {
				return err
			} else if !dry {
				return watchRun(asJSON, func(ctx context.Context, display engine.Display) (engine.RunResult, error) {
					result, err := e.Run(ctx, r, display)
					if r.Uncommitted && result.Branch != "" {
						display.Line(engine.Line{At: time.Now(), Kind: "notice", Text: "any uncommitted changes of yours, new files included, are the branch's first commit"})
					}
					return result, err
				})
			}
			prompt, err := e.Prompt(context.Background(), r)
			fmt.Print(text.Visible(prompt))
			return err
		}),
	}, &asJSON)
	flags := command.Flags()
	runFlags(flags, &r)
	flags.StringVar(&r.Repo, "repo", "", "a `folder` of the repository (default the current one)")
	flags.StringVar(&r.Base, "base", "", "the `ref` that the change is measured from, or that a fix starts from")
	flags.BoolVar(&r.Uncommitted, "uncommitted", false, "take the work tree as it is, with new files that are not ignored")
	flags.StringVar(&r.Action, "action", "", "the `action`, in place of the command's; an agent's is comment")
	flags.BoolVar(&dry, "dry-run", false, "print the prompt, and call no model")
	command.MarkFlagsMutuallyExclusive("json", "dry-run")
	return command
}

// watchRun shows a local job as it goes, and then its result.
func watchRun(asJSON bool, run func(context.Context, engine.Display) (engine.RunResult, error)) error {
	ctx, stop := interruptible()
	defer stop()
	progress := newLive()
	result, err := run(ctx, progress.display())
	switch progress.stop(); {
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted before any model was called")
	case err != nil:
		return err
	case asJSON:
		err = printJSON(result)
	case result.State == "published":
		out := newScreen(os.Stdout)
		fmt.Fprintln(out, text.Visible(strings.TrimRight(cmp.Or(result.Rendered, result.Result.Text), "\n")))
		if showResult(out, result.JobDetail); result.Branch != "" {
			fmt.Fprintf(out, "\n  It is on the new branch %s.\n", out.paint(bold, result.Branch))
		}
	}
	return errors.Join(err, conclude(result))
}

func conclude(r engine.RunResult) error {
	if r.State != "published" && r.Action == "deliver" && len(r.Calls) > 0 {
		return fmt.Errorf("job %s ended as %s: %s\nRun it again to go on from the finished tasks, with any answer below the list", r.ID, r.State, r.Cause)
	} else if r.State != "published" {
		return fmt.Errorf("job %s ended as %s: %s", r.ID, r.State, r.Cause)
	}
	progress := newScreen(os.Stderr)
	fmt.Fprintln(progress, progress.paint(dim, fmt.Sprintf("Job %s used %s tokens. `minion jobs resume %[1]s MESSAGE` goes on with it.", r.ID, text.Number(r.TotalTokens))))
	return nil
}
