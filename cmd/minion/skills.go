package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/text"
)

func skillsCommand(g *globals) *cobra.Command {
	var asJSON, offline bool
	command := func(name, short string, act func(*engine.Engine) error) *cobra.Command {
		return jsonFlag(&cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: verb(func([]string) error {
			e, err := g.engine()
			if err != nil {
				return err
			}
			failure := act(e)
			return errors.Join(failure, printSkills(e.Skills(context.Background()), asJSON))
		})}, &asJSON)
	}
	install := command("install", "Install or update the skills that the configuration names", func(e *engine.Engine) error {
		ctx, stop := interruptible()
		defer stop()
		if offline {
			return e.InstallLocalSkills(ctx)
		}
		return e.InstallSkills(ctx)
	})
	install.Flags().BoolVar(&offline, "offline", false, "install only the skills that are folders on this host")
	return group("skills", "Manage the model's instructions",
		command("list", "List the skills that the configuration names", func(*engine.Engine) error { return nil }), install)
}

func printSkills(skills []engine.Skill, asJSON bool) error {
	if asJSON {
		return printJSON(skills)
	}
	for _, s := range skills {
		fmt.Printf("%-9s  %-12.12s  %s\n", map[bool]string{true: "installed", false: "missing"}[s.Installed], s.Commit, text.Visible(s.Source))
	}
	return nil
}
