package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/modelapi"
)

func initCommand(g *globals) *cobra.Command {
	var plan engine.Plan
	command := &cobra.Command{
		Use: "init", Short: "Write a configuration, with the numeric IDs pinned", Args: cobra.NoArgs,
		Long: "Look up the bot and its repositories on GitHub, and write a configuration that starts now.\nWithout --repo it asks for what it needs. It replaces no file.",
		RunE: verb(func([]string) error {
			plan.File = g.config
			if _, err := plan.Target(); err != nil {
				return err
			}
			if len(plan.Repositories) == 0 {
				if err := interview(&plan); err != nil {
					return usageError{err}
				}
			}
			file, err := engine.Init(context.Background(), plan)
			if err != nil {
				return err
			}
			next := "minion check"
			if plan.Login {
				next = "minion login " + cmp.Or(plan.Provider, string(modelapi.Codex))
			}
			if g.config != "" {
				next += " --config " + g.config
			}
			fmt.Printf("Wrote %s\nNext, run `%s`.\n", file, next)
			return nil
		}),
	}
	flags := command.Flags()
	flags.StringSliceVar(&plan.Repositories, "repo", nil, "a repository to serve, as `owner/name`; may be repeated")
	flags.StringSliceVar(&plan.Actors, "actor", nil, "a `login` that may ask; may be repeated (default anyone who can write)")
	flags.BoolVar(&plan.Fork, "fork", false, "enable fix, address and deliver: fork each repository as the bot, and turn the fork's Actions off")
	flags.StringVar(&plan.Provider, "provider", "", "the `CLI`: codex or claude (default codex)")
	flags.StringVar(&plan.TokenFile, "token-file", "", "the `file` with the bot's GitHub token (default $GH_TOKEN, or gh's login)")
	flags.StringVar(&plan.KeyFile, "key-file", "", "the `file` with the provider's API key (default the environment)")
	flags.BoolVar(&plan.Login, "login", false, "use a subscription's login, and no API key")
	command.MarkFlagsMutuallyExclusive("login", "key-file")
	flags.StringVar(&plan.APIURL, "api-url", "", "the `URL` of GitHub's API, for Enterprise Server")
	flags.StringVar(&plan.BotLogin, "bot", "", "fail unless the token is this `login`'s")
	return command
}

// interview asks for what the flags left out. Secrets are not echoed.
func interview(plan *engine.Plan) error {
	stdin := int(os.Stdin.Fd())
	if !term.IsTerminal(stdin) {
		return errors.New("there is no terminal to ask on; pass --repo OWNER/NAME, and see `minion init --help`")
	}
	lines := bufio.NewReader(os.Stdin)
	var failed error
	ask := func(question string, secret bool) (answer string) {
		if failed != nil {
			return ""
		}
		if fmt.Fprint(os.Stderr, question+": "); secret {
			var typed []byte
			typed, failed = term.ReadPassword(stdin)
			answer = string(typed)
			fmt.Fprintln(os.Stderr)
		} else {
			answer, failed = lines.ReadString('\n')
		}
		return strings.TrimSpace(answer)
	}
	for len(plan.Repositories) == 0 && failed == nil {
		plan.Repositories = strings.Fields(strings.ReplaceAll(ask("Repositories to serve (owner/name, separated by spaces)", false), ",", " "))
	}
	for plan.Provider == "" && failed == nil {
		answer := strings.ToLower(ask("Provider, codex or claude [codex]", false))
		if _, err := modelapi.ParseProvider(answer); err == nil {
			plan.Provider = answer
		} else if answer == "" {
			plan.Provider = string(modelapi.Codex)
		}
	}
	if !plan.Fork {
		plan.Fork = strings.HasPrefix(strings.ToLower(ask("Enable fix? The bot then forks each repository, with Actions off [y/N]", false)), "y")
	}
	if plan.TokenFile == "" {
		plan.Token = ask("The bot account's GitHub token (classic, scope repo; empty for $GH_TOKEN or gh)", true)
	}
	if plan.KeyFile == "" && !plan.Login {
		plan.Key = ask("The provider's API key (empty to take it from the environment; \"login\" for a subscription)", true)
		if plan.Key == "login" {
			plan.Key, plan.Login = "", true
		}
	}
	if failed != nil {
		return fmt.Errorf("the questions were not answered (%w), so nothing was written", failed)
	}
	return nil
}
