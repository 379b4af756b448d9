package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/minion-appliance/minion/engine"
)

func loginCommand(g *globals) *cobra.Command {
	var role string
	var borrow bool
	command := &cobra.Command{
		Use: "login codex|claude", Short: "Log in to a subscription, for use instead of an API key", Args: cobra.ExactArgs(1), ValidArgs: []string{"codex", "claude"},
		Long: "Run the CLI's own login and keep it in state_dir, for auth = \"login\". It prints an address to open\nin a browser on any machine. Check first that your provider's terms allow this use.",
		RunE: verb(func(args []string) error {
			if borrow {
				return allowBorrowing(args[0])
			}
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
	command.Flags().BoolVar(&borrow, "borrow", false, "make no login, but agree that local runs use that of your own CLI")
	command.MarkFlagsMutuallyExclusive("role", "borrow")
	return command
}

func allowBorrowing(provider string) error {
	login, consent, err := engine.AllowBorrowing(provider)
	if err == nil {
		fmt.Printf("Local runs may use your login in %s.\nTo withdraw that, delete %s.\n", login, consent)
	}
	return err
}
