package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/text"
)

func checkCommand(g *globals) *cobra.Command {
	var asJSON bool
	return jsonFlag(&cobra.Command{
		Use: "check", Short: "Verify the set-up, and say how to mend it", Args: cobra.NoArgs,
		Long: "Verify the configuration, token, keys, Git, sandbox and CLI. It pays for nothing, writes\nnothing to GitHub, and may run beside the service.",
		RunE: verb(func([]string) error { return check(g, asJSON) }),
	}, &asJSON)
}

func check(g *globals, asJSON bool) error {
	e, err := g.engine()
	if err != nil {
		if asJSON {
			return errors.Join(err, printJSON([]engine.Check{{Name: "configuration", Status: engine.CheckFailed, Detail: err.Error()}}))
		}
		return err
	}
	ctx, stop := interruptible()
	defer stop()
	out, failed := newScreen(os.Stdout), 0
	styles := map[engine.CheckStatus]style{engine.CheckOK: green, engine.CheckWarning: yellow, engine.CheckFailed: red, engine.CheckSkipped: dim}
	var checks []engine.Check
	e.Check(ctx, func(c engine.Check) {
		if checks = append(checks, c); c.Status == engine.CheckFailed {
			failed++
		}
		if !asJSON {
			fmt.Fprintf(out, "%s %-17s %s\n", out.paint(styles[c.Status], fmt.Sprintf("%-7s", c.Status)), c.Name, text.Line(c.Detail, 2000))
		}
	})
	if asJSON {
		err = printJSON(checks)
	}
	if failed > 0 {
		return usageError{fmt.Errorf("%s failed", text.Count(failed, "check"))}
	}
	return err
}
