package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/minion-appliance/minion/internal/text"
)

func configCommand(g *globals) *cobra.Command {
	var asJSON bool
	return group("config", "Look at the configuration in force", jsonFlag(&cobra.Command{
		Use: "show", Short: "List every value in force and where it came from, with secrets masked", Args: cobra.NoArgs,
		RunE: verb(func([]string) error {
			e, err := g.engine()
			if err != nil {
				return err
			}
			settings, err := e.Settings(context.Background())
			if err != nil {
				err = fmt.Errorf("what invitations and the dashboard have added is left out: %w", err)
			}
			if asJSON {
				return errors.Join(err, printJSON(settings))
			}
			out := newScreen(os.Stdout)
			for _, s := range settings {
				origin := s.Where
				if s.Source != "file" {
					origin = strings.TrimSuffix(s.Source+", "+s.Where, ", ")
				}
				fmt.Fprintf(out, "%-60s %s\n", text.Visible(s.Key+" = "+string(s.Value)), out.paint(dim, "# "+text.Visible(origin)))
			}
			return err
		}),
	}, &asJSON), &cobra.Command{
		Use: "reset", Short: "Take back every edit that was made on the dashboard, while no service runs", Args: cobra.NoArgs,
		RunE: verb(func([]string) error {
			e, err := g.engine()
			if err == nil {
				err = e.ResetSettings(context.Background())
			}
			if err == nil {
				fmt.Println("The dashboard's edits are taken back.")
			}
			return err
		}),
	})
}
