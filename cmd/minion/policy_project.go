package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/minion-appliance/minion/internal/policykit"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks"
)

func policyNewCommand() *cobra.Command {
	var language, example string
	command := &cobra.Command{
		Use: "new DIR", Short: "Start a policy project, with cases that pass", Args: cobra.ExactArgs(1),
		RunE: verb(func(args []string) error {
			if err := policykit.New(args[0], strings.ToLower(language), example); err != nil {
				return usageError{err}
			}
			fmt.Printf("Wrote a project in %s\nNext, run `minion policy build %[1]s` and `minion policy test %[1]s`.\n", args[0])
			return nil
		}),
	}
	command.Flags().StringVar(&language, "lang", policykit.Languages[0], "the `language`: "+strings.Join(policykit.Languages, ", "))
	command.Flags().StringVar(&example, "example", "", "the `name` of an example to start from: "+strings.Join(policykit.Examples(), ", "))
	return command
}

// build compiles a project and loads the result.
func (h *hostFlags) build(dir string) (loadedPolicy, error) {
	ctx, stop := interruptible()
	defer stop()
	binary, err := policykit.Build(ctx, dir, os.Stderr)
	if err != nil {
		return loadedPolicy{}, err
	}
	return h.load("what "+dir+" builds is not a usable policy", binary)
}

func policyBuildCommand() *cobra.Command {
	var h hostFlags
	return h.limits(&cobra.Command{
		Use: "build DIR", Short: "Build DIR/" + policykit.ModuleFile, Args: cobra.ExactArgs(1),
		Long: "Build a project with its own toolchain. The module is written only if the host can load it.",
		RunE: verb(func(args []string) error {
			p, err := h.build(args[0])
			if errors.Is(err, policykit.ErrNoProject) {
				return usageError{err}
			} else if err != nil {
				return err
			}
			defer p.Close()
			file, err := policykit.Install(args[0], p.binary)
			if err != nil {
				return err
			}
			if h.asJSON {
				return printJSON(describeModule(file, p))
			}
			fmt.Printf("Wrote %s, which answers %v\n", file, p.Hooks())
			return nil
		}),
	})
}

func policyTestCommand() *cobra.Command {
	var h hostFlags
	return h.limits(&cobra.Command{
		Use: "test DIR", Short: "Run the cases in DIR/" + policykit.CasesFile, Args: cobra.ExactArgs(1),
		Long: "Build the project afresh and run its cases. In a folder with no source, " + policykit.ModuleFile + " is tested.",
		RunE: verb(func(args []string) error { return h.test(args[0]) }),
	})
}

func (h *hostFlags) test(dir string) error {
	cases, err := policykit.ReadCases(dir)
	if err != nil {
		return usageError{err}
	}
	file := filepath.Join(dir, policykit.ModuleFile)
	p, err := h.build(dir)
	if errors.Is(err, policykit.ErrNoProject) {
		p, err = h.open(file)
	}
	if err != nil {
		return err
	}
	defer p.Close()
	type caseReport struct {
		Name    string `json:"name"`
		Passed  bool   `json:"passed"`
		Problem string `json:"problem,omitempty"`
		callReport
	}
	var reports []caseReport
	out, failed := newScreen(os.Stdout), 0
	for _, c := range cases {
		outcome, problem := c.Run(p.Policy)
		r, status := caseReport{c.Name, problem == "", problem, report(outcome)}, out.paint(green, "ok  ")
		if reports = append(reports, r); !r.Passed {
			failed++
			status = out.paint(red, "FAIL")
		}
		if !h.asJSON {
			fmt.Fprintf(out, "%s %s %s\n", status, text.Line(c.Name, 200), out.paint(dim, "("+r.cost()+")"))
			out.indented(problem)
			if first, _, _ := strings.Cut(r.Stderr, "\n"); r.Passed && c.Fails {
				out.indented(cmp.Or(first, r.Failure)) // the whole trace is of no interest
			} else {
				out.indented(r.Stderr)
			}
		}
	}
	if installed, err := policyhooks.ReadModule(file); err == nil && policyhooks.Digest(installed) != policyhooks.Digest(p.binary) {
		fmt.Fprintf(os.Stderr, "%s is not what was tested; `minion policy build %s` brings it up to date.\n", file, dir)
	}
	if h.asJSON {
		err = printJSON(reports)
	}
	if failed > 0 {
		return fmt.Errorf("%d of %s failed", failed, text.Count(len(cases), "case"))
	}
	return err
}
