package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/minion-appliance/minion/engine"
)

func loopCommand(g *globals) *cobra.Command {
	var r engine.LoopRequest
	var asJSON, once bool
	command := jsonFlag(&cobra.Command{
		Use: "loop FILE", Short: "Deliver the open items of a local checklist, one commit each", Args: cobra.ExactArgs(1),
		Long: "Deliver each open item of a Markdown checklist as one checked and reviewed commit on the branch\nminion/loop-NAME, and watch the file for more. Your work tree, index and current branch are never touched.",
		RunE: verb(func(args []string) error {
			if r.File = args[0]; r.MaxIterations < 1 || r.Poll <= 0 {
				return usageError{errors.New("--max-iterations and --poll must be above 0")}
			} else if once {
				r.Poll = 0
			}
			e, err := g.localEngine()
			if err != nil {
				return err
			}
			ctx, stop := interruptible()
			defer stop()
			progress := newLive()
			defer progress.stop()
			progress.rest()
			return e.Loop(ctx, r, progress.display(), func(result engine.RunResult) {
				if progress.rest(); asJSON {
					fmt.Println(compact(result))
				} else if result.Branch != "" {
					subject, _, _ := strings.Cut(result.Result.Patch.Message, "\n")
					fmt.Printf("%s %.12s %s\n", result.Branch, result.Result.Patch.Commit, subject)
				}
			})
		}),
	}, &asJSON)
	flags := command.Flags()
	runFlags(flags, &r.RunRequest)
	flags.StringVar(&r.Command, "command", "deliver", "the `command` or agent whose instructions to use")
	flags.IntVar(&r.MaxIterations, "max-iterations", 50, "stop after `n` jobs")
	flags.DurationVar(&r.Poll, "poll", 5*time.Second, "how often a finished list is read again")
	flags.BoolVar(&once, "once", false, "exit when no item is open")
	return command
}
