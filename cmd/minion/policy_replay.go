package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/text"
)

func policyReplayCommand(g *globals) *cobra.Command {
	var h hostFlags
	var candidate engine.Candidate
	var limit int
	command := h.limitsAndSettings(&cobra.Command{
		Use: "replay MODULE", Short: "List the journalled decisions that a module would change", Args: cobra.ExactArgs(1),
		Long: "Put each journalled admission to a module, with the document of its time. It is compared with\n" +
			"the policy that it replaces, and gets that one's settings; or else with the verdict as it was.",
		RunE: verb(func(args []string) error {
			candidate.File = args[0]
			return h.replay(g, candidate, limit)
		}),
	})
	command.Flags().StringVar(&candidate.Replaces, "replaces", "", "the `name` of the policy that it replaces (default its own)")
	command.Flags().IntVar(&limit, "limit", 0, "go back only `n` jobs")
	return command
}

func (h *hostFlags) replay(g *globals, candidate engine.Candidate, limit int) error {
	e, err := g.engine()
	if err != nil {
		return err
	}
	if candidate.Settings, err = h.givenSettings(); err != nil {
		return err
	}
	p, err := h.open(candidate.File)
	if err != nil {
		return err
	}
	defer p.Close()
	candidate.Policy = p.Policy
	replay, err := e.Replay(context.Background(), candidate, limit)
	if err != nil {
		return err
	} else if h.asJSON {
		return printJSON(replay)
	}
	out := newScreen(os.Stdout)
	for _, d := range replay.Changes {
		fmt.Fprintf(out, "%s %s\n", out.paint(bold, fmt.Sprintf("Job %s, %s:", d.Job, d.Hook)), text.Line(d.Subject, 200))
		out.indented("was       " + compact(d.Before) + "\nwould be  " + compact(d.After) + "\n" + d.Failure)
	}
	fmt.Fprintf(out, "%d of %s would change.\n", len(replay.Changes), text.Count(replay.Admissions, "decision"))
	return nil
}
