package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/minion-appliance/minion/engine"
)

func onceCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "once", Short: "Run one pass to its end", Args: cobra.NoArgs,
		Long: "Poll once, finish the jobs that can be finished, and exit. It exits 0 whatever the jobs'\noutcomes, and at once if another minion is running, so it suits cron.",
		RunE: verb(func([]string) error {
			err := runEngine(g, (*engine.Engine).Once)
			if errors.Is(err, engine.ErrBusy) {
				fmt.Fprintf(os.Stderr, "minion: %v, so there is nothing to do\n", err)
				return nil
			}
			return err
		}),
	}
}
