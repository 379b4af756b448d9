// Command minion answers "@bot review" on GitHub with the Codex or Claude CLI,
// run in a sandbox that holds no secret.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/text"
)

// Exit statuses.
const (
	exitFailure = 1 // the work failed
	exitUsage   = 2 // the call or the configuration is wrong
)

func main() {
	root := rootCommand()
	args, err := modernArguments(os.Args[1:])
	command := root
	if err == nil {
		root.SetArgs(args)
		command, err = root.ExecuteC()
	}
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "minion:", text.Visible(err.Error()))
	failure, ran := errors.AsType[verbError](err)
	if !ran {
		fmt.Fprintf(os.Stderr, "Run `%s --help` for usage.\n", command.CommandPath())
	}
	if _, wrongCall := errors.AsType[usageError](failure.error); !ran || wrongCall || errors.Is(err, engine.ErrSetup) {
		os.Exit(exitUsage)
	}
	os.Exit(exitFailure)
}

// A verbError comes from a verb that ran. Any other error is cobra's, about the call.
type verbError struct{ error }

func (e verbError) Unwrap() error { return e.error }

// A usageError is a wrong call that only the verb could notice.
type usageError struct{ error }

// verb adapts a verb's function for cobra.
func verb(run func(args []string) error) func(*cobra.Command, []string) error {
	return func(_ *cobra.Command, args []string) error {
		if err := run(args); err != nil {
			return verbError{err}
		}
		return nil
	}
}

// group is a verb that only has others below it.
func group(name, short string, verbs ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{Use: name, Short: short, Args: cobra.ArbitraryArgs, RunE: func(_ *cobra.Command, args []string) error {
		var names []string
		for _, v := range verbs {
			names = append(names, v.Name())
		}
		if len(args) > 0 {
			return fmt.Errorf("%s has no verb %q, but %s", name, args[0], strings.Join(names, ", "))
		}
		return fmt.Errorf("%s needs a verb: %s", name, strings.Join(names, ", "))
	}}
	command.AddCommand(verbs...)
	return command
}

// globals holds the flags that every verb takes.
type globals struct{ config string }

func (g *globals) engine() (*engine.Engine, error) {
	return engine.Load(g.config, logger())
}

// localEngine needs no configuration file.
func (g *globals) localEngine() (*engine.Engine, error) {
	return engine.LoadLocal(g.config, quietLogger())
}

func logger() *slog.Logger { return slog.New(slog.NewTextHandler(os.Stderr, nil)) }

func quietLogger() *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
}

// describeFlags leaves out what pflag says after each switch.
func describeFlags(flags *pflag.FlagSet) string {
	const values = "[=true|false]"
	return strings.ReplaceAll(flags.FlagUsages(), values, strings.Repeat(" ", len(values)))
}

// buildVerbs are those that a build tag adds.
var buildVerbs []*cobra.Command

func rootCommand() *cobra.Command {
	g := &globals{}
	root := &cobra.Command{
		Use:   "minion",
		Short: "Answer commands on GitHub with an AI CLI in a sandbox",
		Long: "minion answers `@bot review`, `fix` and `audit` on GitHub with the Codex or Claude CLI, run in a\nsandbox that holds no secret. " +
			"Start with `minion demo`, which needs no account.",
		Version: currentVersion().Version, SilenceErrors: true, SilenceUsage: true,
	}
	root.PersistentFlags().StringVar(&g.config, "config", "",
		"the configuration `file` (default $MINION_CONFIG, then minion/minion.toml in ~/.config, then in /etc)")
	cobra.EnableCommandSorting = false
	cobra.AddTemplateFunc("describe", describeFlags)
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages", " | describe"))
	section := func(title string, verbs ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, v := range verbs {
			v.GroupID = title
			root.AddCommand(v)
		}
	}
	section("Try it:", demoCommand(), rehearseCommand())
	section("On a local repository:", runCommand(g), loopCommand(g))
	section("Set up:", initCommand(g), checkCommand(g), toolsCommand(), loginCommand(g), hashCommand(), configCommand(g))
	section("Operate:", serveCommand(g), onceCommand(g), jobsCommand(g), usageCommand(g), workerCommand(g), storeCommand(g))
	section("Extend:", agentCommand(g), skillsCommand(g), policyCommand(g))
	root.AddCommand(append(buildVerbs, versionCommand())...)
	return root
}

// interruptible is done at the first signal. A second one ends the process.
func interruptible() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
