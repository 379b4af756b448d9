package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func loginCommand(g *globals) *cobra.Command {
	var role string
	command := &cobra.Command{
		Use: "login codex|claude", Short: "Log in to a subscription, for use instead of an API key", Args: cobra.ExactArgs(1), ValidArgs: []string{"codex", "claude"},
		Long: "Run the CLI's own login and keep it in state_dir, for auth = \"login\". It prints an address to open\nin a browser on any machine. Check first that your provider's terms allow this use.",
		RunE: verb(func(args []string) error {
			e, err := g.engine()
			if err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			return e.Login(ctx, args[0], role, os.Stdin, os.Stdout)
		}),
	}
	command.Flags().StringVar(&role, "role", "", "the `role`, main or critic, if that has a login of its own")
	return command
}
