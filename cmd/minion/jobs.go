package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// A jobsCall is one use of a verb below jobs.
type jobsCall struct {
	*engine.Engine
	id, message string
	asJSON      bool
	limit       int
}

func jobsCommand(g *globals) *cobra.Command {
	var call jobsCall
	sub := func(use, short string, args int, run func(jobsCall, context.Context) error) *cobra.Command {
		return jsonFlag(&cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(args), RunE: verb(func(args []string) (err error) {
			if call.Engine, err = engine.LoadLocal(g.config, logger()); err != nil {
				return err
			}
			if len(args) > 0 {
				call.id, call.message = args[0], args[len(args)-1]
			}
			return run(call, context.Background())
		})}, &call.asJSON)
	}
	list := sub("list", "List the jobs, newest first", 0, jobsCall.list)
	list.Flags().IntVar(&call.limit, "limit", 0, "list at most `n` jobs")
	return group("jobs", "Look at jobs and act on them, whether or not the service runs", list,
		sub("show ID", "Show a job with its timeline and saved result", 1, jobsCall.show),
		sub("tail ID", "Follow a job until it is over", 1, jobsCall.tail),
		sub("stop ID", "Stop a job", 1, jobsCall.stop),
		sub("approve ID", "Let a job go on that a policy or a restore has held", 1, jobsCall.approve),
		sub("publish ID", "Post the saved result of a job that ended without it, unless GitHub shows it by now", 1, jobsCall.publish),
		sub("resume ID MESSAGE", "Go on with a finished job's conversation, as a new job that publishes nothing", 2, jobsCall.resume),
		sub("connect ID", "Open the CLI's own interface on a finished job's conversation, in the sandbox", 1, jobsCall.connect))
}

func (c jobsCall) list(ctx context.Context) error {
	jobs, err := c.Jobs(ctx, c.limit)
	switch {
	case err != nil:
		return err
	case c.asJSON:
		return printJSON(jobs)
	case len(jobs) == 0:
		fmt.Fprintln(os.Stderr, "There are no jobs yet.")
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tSTATE\tCOMMAND\tTHREAD\tREQUESTER\tTOKENS\tACCEPTED")
	for _, j := range jobs {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%d\t%s\n",
			j.ID, j.State, j.Command, j.Subject(), text.Line(j.Requester, 100), j.TotalTokens, j.AcceptedAt.Local().Format(time.DateTime))
	}
	return table.Flush()
}

func (c jobsCall) show(ctx context.Context) error {
	j, err := c.Job(ctx, c.id)
	if err != nil {
		return err
	} else if c.asJSON {
		return printJSON(j)
	}
	out := newScreen(os.Stdout)
	fmt.Fprintln(out, out.paint(bold, fmt.Sprintf("Job %s: %s of %s", j.ID, j.Command, j.Subject())))
	tokens := fmt.Sprintf("%d (%d input, %d cached, %d written to the cache, %d output)",
		j.TotalTokens, j.Usage.Input, j.Usage.CacheRead, j.Usage.CacheCreation, j.Usage.Output)
	if j.Forgotten {
		tokens = strconv.FormatInt(j.TotalTokens, 10)
	}
	if j.Usage.Reported {
		tokens += "; CLI-reported"
	}
	if j.Usage.Incomplete {
		tokens += "; incomplete"
	}
	for _, field := range [][2]string{
		{"title", j.Title}, {"state", j.State}, {"reason", j.Reason}, {"cause", j.Cause}, {"stop", j.Stop}, {"requester", j.Requester},
		{"request", j.SourceURL}, {"commit", j.Commit}, {"worker", j.Worker}, {"post", j.PostURL}, {"tokens", tokens},
	} {
		if field[1] != "" {
			fmt.Fprintf(out, "  %-10s %s\n", field[0], text.Line(field[1], 4000))
		}
	}
	if j.Forgotten {
		fmt.Fprintln(out, "\nIts private records have been deleted, as [retention] in the configuration says.")
		return nil
	}
	fmt.Fprintln(out, "\n"+out.paint(bold, "Timeline"))
	for _, line := range j.Timeline {
		out.line(line)
	}
	showDecisions(out, j)
	if j.Result == nil {
		return nil
	}
	fmt.Fprintln(out, "\n"+out.paint(bold, "Result"))
	out.indented(j.Result.Text)
	showResult(out, j)
	if r := j.Result.Retrospective; r != nil {
		fmt.Fprintln(out, "\n"+out.paint(bold, "Retrospective"))
		showRetrospective(out, r.Worked, r.Confused, r.Wish)
	}
	return nil
}

// showResult prints all of it but its text.
func showResult(out screen, j engine.JobDetail) {
	r := j.Result
	if r.Patch != nil {
		fmt.Fprintf(out, "\n  commit %s\n", r.Patch.Commit)
		for _, change := range r.Changes {
			fmt.Fprintf(out, "  %-8s %q\n", change.Status, change.Path)
		}
	}
	if len(r.TestChanges) > 0 {
		fmt.Fprintln(out, "\n  "+out.paint(yellow, "Note: This changes tests or their configuration: "+text.Line(strings.Join(r.TestChanges, ", "), 4000)))
	}
	if len(r.Ignored) > 0 {
		fmt.Fprintln(out, "\n  "+out.paint(yellow, "Note: Git ignores these files of the model's, so the change lacks them: "+text.Line(strings.Join(r.Ignored, ", "), 4000)))
	}
	for _, f := range r.Findings {
		fmt.Fprintf(out, "\n  %s %s %s\n", out.paint(bold, string(f.Severity)), text.Line(f.Place.String(), 4000), text.Line(f.Title, len(f.Title)))
		if out.indented(f.Body); f.Suggestion != nil {
			out.indented("Suggestion:\n" + *f.Suggestion)
		}
	}
	for _, caveat := range r.Caveats {
		fmt.Fprintln(out, "\n  "+out.paint(yellow, "Note: "+caveat))
	}
}

func (c jobsCall) resume(context.Context) error {
	return watchRun(c.asJSON, func(ctx context.Context, display engine.Display) (engine.RunResult, error) {
		return c.Resume(ctx, c.id, c.message, display)
	})
}

func (c jobsCall) connect(context.Context) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stdout.Fd())) || c.asJSON {
		return usageError{errors.New("connect needs a terminal; `minion jobs resume ID MESSAGE` needs none")}
	}
	ctx, stop := interruptible()
	defer stop()
	result, err := c.Connect(ctx, c.id, engine.Terminal{In: os.Stdin, Out: os.Stdout, Resized: resizes()})
	if err != nil {
		return err
	}
	return conclude(result)
}

// showDecisions leaves out the tool calls that passed without a word.
func showDecisions(out screen, j engine.JobDetail) {
	heading := "\n" + out.paint(bold, "Policies") + "\n"
	for _, admission := range j.Admissions {
		for _, d := range admission.Decisions {
			if admission.Hook == abi.AdmitToolCall && d.Answer.Action == abi.Allow && d.Stderr == "" {
				continue
			}
			said := d.String()
			if d.Answer.Narrow != (abi.Narrow{}) {
				said += ", narrowed to " + compact(d.Answer.Narrow)
			}
			fmt.Fprintf(out, "%s  %s: %s %s\n", heading, admission.Hook, text.Line(said, 4000), out.paint(dim, fmt.Sprintf("(%.12s, %d fuel)", d.Digest, d.Fuel)))
			out.indented(d.Stderr)
			heading = ""
		}
	}
}

func (c jobsCall) tail(ctx context.Context) error {
	if c.asJSON {
		return c.Tail(ctx, c.id, func(line engine.Line) { _ = json.NewEncoder(os.Stdout).Encode(line) }) // a closed pipe ends the process
	}
	return c.Watch(ctx, c.id, newScreen(os.Stdout).line)
}

func (c jobsCall) approve(ctx context.Context) error {
	j, err := c.Approve(ctx, c.id)
	if err != nil {
		return err
	} else if c.asJSON {
		return printJSON(j)
	}
	fmt.Printf("Job %s is approved, and is %s.\n", j.ID, j.State)
	return nil
}

func (c jobsCall) publish(ctx context.Context) error {
	j, err := c.Publish(ctx, c.id)
	switch {
	case err != nil:
		return err
	case c.asJSON:
		err = printJSON(j)
	case j.State == "publishing":
		fmt.Printf("Job %s is publishing; the service, or its next pass, posts the result if the request still stands.\n", j.ID)
	default:
		fmt.Printf("Job %s is %s.\n", j.ID, j.State)
	}
	if j.State != "published" && j.State != "publishing" {
		return fmt.Errorf("the result was not published; `minion jobs show %s` says why", j.ID)
	}
	return err
}

func (c jobsCall) stop(ctx context.Context) error {
	j, err := c.Stop(ctx, c.id)
	switch {
	case err != nil:
		return err
	case c.asJSON:
		err = printJSON(j)
	default:
		fmt.Printf("Job %s is %s; the stop is %s.\n", j.ID, j.State, j.Stop)
	}
	if j.Stop == "unverified" {
		return errors.New("the job's sandbox was not seen to end; look for its processes, or restart minion")
	}
	return err
}
