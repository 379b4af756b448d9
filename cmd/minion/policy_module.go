package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/minion-appliance/minion/internal/policykit"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

type moduleFacts struct {
	File    string     `json:"file"`
	SHA256  string     `json:"sha256"`
	Bytes   int        `json:"bytes"`
	ABI     int        `json:"abi"`
	Hooks   []abi.Hook `json:"hooks"`
	Imports []string   `json:"imports"`
}

func describeModule(file string, p loadedPolicy) moduleFacts {
	return moduleFacts{file, policyhooks.Digest(p.binary), len(p.binary), abi.Version, p.Hooks(), append([]string{}, p.Imports()...)}
}

// document is a hook's sample, or else the file that --input names, with any --settings.
func (h *hostFlags) document(hook abi.Hook, input string) (document []byte, err error) {
	if err := policykit.CheckHook(hook); err != nil {
		return nil, usageError{err}
	}
	settings, err := h.givenSettings()
	if err != nil {
		return nil, err
	}
	switch input {
	case "":
		document = policyhooks.Sample(hook)
	case "-":
		document, err = io.ReadAll(os.Stdin)
	default:
		document, err = os.ReadFile(input)
	}
	var own struct{ Settings json.RawMessage }
	if document = text.UTF8(document); err == nil {
		err = json.Unmarshal(document, &own)
	}
	if settings == nil {
		settings = own.Settings
	}
	if err == nil {
		document, err = policyhooks.WithSettings(document, settings)
	}
	if err != nil {
		return nil, usageError{fmt.Errorf("--input %s: %w; a project's samples folder has documents to start from", input, err)}
	}
	if err := policyhooks.CheckDocument(hook, document); err != nil {
		fmt.Fprintln(os.Stderr, "warning: minion would never send this;", text.Line(err.Error(), 300))
	}
	return document, nil
}

func policyCheckCommand() *cobra.Command {
	var h hostFlags
	return h.limitsAndSettings(&cobra.Command{
		Use: "check MODULE", Short: "Load a module, describe it, and ask each hook its sample", Args: cobra.ExactArgs(1),
		RunE: verb(func(args []string) error { return h.check(args[0]) }),
	})
}

func (h *hostFlags) check(file string) error {
	p, err := h.open(file)
	if err != nil {
		return err
	}
	defer p.Close()
	facts := struct {
		moduleFacts
		Samples map[abi.Hook]callReport `json:"samples"`
	}{describeModule(file, p), map[abi.Hook]callReport{}}
	var failure error
	for _, hook := range p.Hooks() {
		document, err := h.document(hook, "")
		if err != nil {
			return err
		}
		if facts.Samples[hook] = report(p.Call(hook, document)); facts.Samples[hook].Failure != "" {
			failure = errors.New("the module loads, but fails on a sample; if it needs settings, pass --settings")
		}
	}
	if h.asJSON {
		return cmp.Or(printJSON(facts), failure)
	}
	out := newScreen(os.Stdout)
	fmt.Fprintf(out, "%s is a policy for ABI %d, of %d bytes\nsha256   %s\nimports  %s\n",
		file, facts.ABI, facts.Bytes, facts.SHA256, cmp.Or(strings.Join(facts.Imports, " "), "none"))
	for _, hook := range p.Hooks() {
		r := facts.Samples[hook]
		fmt.Fprintf(out, "%s  %s %s\n", out.paint(bold, string(hook)), r.said(), out.paint(dim, "("+r.cost()+")"))
		out.indented(r.Stderr)
	}
	return failure
}

func inputFlag(command *cobra.Command, input *string) *cobra.Command {
	command.Flags().StringVar(input, "input", "", "the JSON `file` with the document, or - for stdin (default the hook's sample)")
	return command
}

func policyEvalCommand() *cobra.Command {
	var h hostFlags
	var input string
	return inputFlag(h.limitsAndSettings(&cobra.Command{
		Use: "eval MODULE HOOK", Short: "Ask a module one question, and print its answer", Args: cobra.ExactArgs(2),
		RunE: verb(func(args []string) error { return h.eval(args[0], abi.Hook(args[1]), input) }),
	}), &input)
}

func (h *hostFlags) eval(file string, hook abi.Hook, input string) error {
	document, err := h.document(hook, input)
	if err != nil {
		return err
	}
	p, err := h.open(file)
	if err != nil {
		return err
	}
	defer p.Close()
	o := p.Call(hook, document)
	if o.Err != nil {
		o.Err = fmt.Errorf("%s gave no valid answer: %s", file, o.Failure())
	}
	r := report(o)
	if h.asJSON {
		return cmp.Or(printJSON(r), o.Err)
	}
	newScreen(os.Stderr).indented(r.Stderr)
	if p.Answers(hook) {
		fmt.Fprintln(os.Stderr, r.cost())
	}
	if o.Err == nil {
		fmt.Println(compact(r.Answer))
	}
	return o.Err
}

func policyBenchCommand() *cobra.Command {
	var h hostFlags
	var input string
	var calls int
	command := inputFlag(h.limitsAndSettings(&cobra.Command{
		Use: "bench MODULE [HOOK]", Short: "Time a module's hooks, each call from fresh state", Args: cobra.RangeArgs(1, 2),
		RunE: verb(func(args []string) error {
			if calls < 1 || (input != "" && len(args) == 1) {
				return usageError{errors.New("--calls must be positive, and --input needs a HOOK")}
			}
			return h.bench(args[0], args[1:], input, calls)
		}),
	}), &input)
	command.Flags().IntVar(&calls, "calls", 1000, "make `n` calls of each hook, or as many as fit in five seconds")
	return command
}

func (h *hostFlags) bench(file string, only []string, input string, calls int) error {
	p, err := h.open(file)
	if err != nil {
		return err
	}
	defer p.Close()
	hooks := p.Hooks()
	if len(only) > 0 {
		hooks = []abi.Hook{abi.Hook(only[0])}
	}
	type timing struct {
		Hook   abi.Hook      `json:"hook"`
		Calls  int           `json:"calls"`
		Median time.Duration `json:"median_ns"`
		P99    time.Duration `json:"p99_ns"`
		callReport
	}
	var timings []timing
	for _, hook := range hooks {
		document, err := h.document(hook, input)
		if err != nil {
			return err
		}
		var o policyhooks.Outcome
		var times []time.Duration
		for began := time.Now(); len(times) < calls && time.Since(began) < 5*time.Second; {
			before := time.Now()
			if o = p.Call(hook, document); o.Err != nil {
				return fmt.Errorf("%s gave no valid answer to %s: %s", file, hook, o.Failure())
			}
			times = append(times, time.Since(before))
		}
		slices.Sort(times)
		t := timing{hook, len(times), times[len(times)/2], times[len(times)*99/100], report(o)}
		if timings = append(timings, t); !h.asJSON {
			fmt.Printf("%-17s median %s, p99 %s in %s (%s)\n", hook, t.Median.Round(time.Microsecond), t.P99.Round(time.Microsecond), text.Count(t.Calls, "call"), t.cost())
			newScreen(os.Stdout).indented(t.Stderr)
		}
	}
	if h.asJSON {
		return printJSON(timings)
	}
	return nil
}
