package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/disk"
	"github.com/minion-appliance/minion/internal/text"
)

func storeCommand(g *globals) *cobra.Command {
	var asJSON bool
	sub := func(use, short string, args cobra.PositionalArgs, run func(g *globals, args []string, asJSON bool) error) *cobra.Command {
		return jsonFlag(&cobra.Command{Use: use, Short: short, Args: args, RunE: verb(func(args []string) error { return run(g, args, asJSON) })}, &asJSON)
	}
	return group("store", "Back the journal up, verify it, or restore it",
		sub("backup FILE", "Write the store to a new file, whether or not the service runs; - is stdout", cobra.ExactArgs(1), backUp),
		sub("verify [FILE]", "Read all of the store, or of a backup, and check it", cobra.MaximumNArgs(1), verifyStore),
		sub("restore FILE", "Replace the store with a backup, and hold the jobs that were open in it", cobra.ExactArgs(1), restore))
}

func backUp(g *globals, args []string, asJSON bool) error {
	e, err := g.engine()
	if err != nil {
		return err
	}
	ctx, stop := interruptible()
	defer stop()
	file := args[0]
	if file == "-" {
		if asJSON || term.IsTerminal(int(os.Stdout.Fd())) {
			return usageError{errors.New("a backup is binary; name a file, or redirect stdout and leave out --json")}
		}
		return e.Backup(ctx, os.Stdout)
	}
	if err := mustBeNew(file); err != nil {
		return err
	}
	if err := disk.ReplaceWith(file, func(w io.Writer) error { return e.Backup(ctx, w) }); err != nil {
		return err
	}
	info, err := os.Stat(file)
	if err != nil {
		return err
	} else if asJSON {
		return printJSON(struct {
			File  string `json:"file"`
			Bytes int64  `json:"bytes"`
		}{file, info.Size()})
	}
	fmt.Printf("Wrote %s, %d bytes. It holds prompts and results, so keep it private.\n", file, info.Size())
	return nil
}

// withBackup names the file in the error of use.
func withBackup[T any](name string, use func(io.Reader) (T, error)) (outcome T, err error) {
	file := os.Stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return outcome, usageError{fmt.Errorf("%w; name a file that `minion store backup` wrote", err)}
		}
		defer file.Close()
	}
	if outcome, err = use(file); errors.Is(err, engine.ErrBusy) {
		err = fmt.Errorf("%w; stop it first", err)
	} else if err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	return outcome, err
}

func verifyStore(g *globals, args []string, asJSON bool) error {
	census, err := func() (engine.Census, error) {
		if len(args) > 0 {
			return withBackup(args[0], engine.VerifyBackup)
		}
		e, err := g.engine()
		if err != nil {
			return engine.Census{}, err
		}
		return e.VerifyStore(context.Background())
	}()
	if err != nil {
		return err
	} else if asJSON {
		return printJSON(census)
	}
	fmt.Printf("It is whole: format %d, %s (%d open), %s.\n", census.Format, text.Count(census.Jobs, "job"), census.OpenJobs, text.Count(census.Calls, "call"))
	return nil
}

func restore(g *globals, args []string, asJSON bool) error {
	e, err := g.engine()
	if err != nil {
		return err
	}
	r, err := withBackup(args[0], func(backup io.Reader) (engine.Restoration, error) { return e.Restore(context.Background(), backup) })
	if err != nil {
		return err
	} else if asJSON {
		return printJSON(r)
	}
	fmt.Printf("Restored %s as of %s.\n", text.Count(r.Jobs, "job"), r.BackedUpAt.Local().Format(time.DateTime))
	if r.Held > 0 {
		fmt.Printf("Held: %s. See `minion jobs list`, then `jobs approve` or `jobs stop` each.\n", text.Count(r.Held, "job"))
	}
	if r.Replaced != "" {
		fmt.Printf("The old store is in %s; delete it when you no longer need it.\n", r.Replaced)
	}
	return nil
}
