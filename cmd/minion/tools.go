package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/tools"
)

func toolsCommand() *cobra.Command {
	var asJSON bool
	return group("tools", "Manage the AI CLIs", jsonFlag(&cobra.Command{
		Use: "install [codex|claude]...", Short: "Install the pinned CLIs from npm into your cache",
		ValidArgs: []string{string(modelapi.Codex), string(modelapi.Claude)}, Args: cobra.OnlyValidArgs,
		RunE: verb(func(names []string) error { return installTools(names, asJSON) }),
	}, &asJSON))
}

func installTools(names []string, asJSON bool) error {
	ctx, stop := interruptible()
	defer stop()
	if len(names) == 0 {
		names = []string{string(modelapi.Codex), string(modelapi.Claude)}
	}
	type tool struct {
		Name    string `json:"name"`
		Version string `json:"version"`
		Path    string `json:"path"`
	}
	var installed []tool
	for _, name := range names {
		provider := modelapi.Provider(name)
		cli, err := install(ctx, provider)
		if err != nil {
			return err
		}
		if installed = append(installed, tool{name, tools.Version(provider), cli.Path}); !asJSON {
			fmt.Println(name, tools.Version(provider), cli.Path)
		}
	}
	if asJSON {
		return printJSON(installed)
	}
	return nil
}

func install(ctx context.Context, p modelapi.Provider) (tools.CLI, error) {
	return tools.Install(ctx, p, func() { fmt.Fprintf(os.Stderr, "Installing %s %s with npm; this is done once.\n", p, tools.Version(p)) })
}
