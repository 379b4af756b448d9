package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
	"github.com/minion-appliance/minion/internal/text"
)

func demoCommand() *cobra.Command {
	var stage stageFlags
	var action, listen string
	var serve bool
	command := &cobra.Command{
		Use: "demo", Short: "Watch a job from start to end, with no account", Args: cobra.NoArgs,
		Long: "Answer a command on a simulated GitHub, with a scripted model. The rest is real: Git, the\nstore, the sandbox, the broker and the CLI, which is installed if need be.\n\n`minion rehearse` keeps such a world running, to try the other verbs against.",
		RunE: verb(func([]string) error {
			if serve {
				return demoDashboard(&stage, listen)
			}
			if action == "comment" { // the action of audit, as `minion run` names it
				action = "audit"
			}
			at := slices.IndexFunc(rehearsal.Scenes, func(s rehearsal.Scene) bool { return s.Command == action })
			if at < 0 {
				return usageError{fmt.Errorf("--action cannot be %q; choose review, fix, audit or security-audit", action)}
			}
			return demo(&stage, rehearsal.Scenes[at])
		}),
	}
	stage.register(command)
	command.Flags().StringVar(&action, "action", rehearsal.Scenes[0].Command, "the `command` to show: review, fix, audit or security-audit")
	command.Flags().BoolVar(&stage.Live, "live", false, "use the real model, and pay for it with your key")
	command.Flags().StringVar(&stage.LiveKeyFile, "key-file", "", "the `file` with the key for --live (default the environment)")
	command.Flags().BoolVar(&serve, "serve", false, "leave the dashboard running on a few jobs, and print how to sign in")
	command.Flags().StringVar(&listen, "listen", "127.0.0.1:0", "the loopback `address` for --serve; port 0 takes a free one")
	command.MarkFlagsMutuallyExclusive("serve", "action")
	return command
}

func demo(stage *stageFlags, scene rehearsal.Scene) (err error) {
	if stage.StandIn = scene.StandIn; scene.StandIn && (stage.Live || stage.provider != string(modelapi.Codex)) {
		return usageError{errors.New("this demo uses Codex and a stand-in for the skill; leave out --provider and --live")}
	}
	if scene.Critic {
		stage.critic = stage.provider
	}
	if scene.Script != nil && !stage.Live {
		stage.Script, stage.Checks = func() (model.Script, error) { return *scene.Script, nil }, scene.Checks
	}
	if stage.LiveKeyFile != "" {
		if !stage.Live {
			return usageError{errors.New("--key-file is for --live; add that, or leave it out")}
		}
		if stage.LiveKeyFile, err = filepath.Abs(stage.LiveKeyFile); err != nil {
			return err
		}
	}
	variables := modelapi.Provider(stage.provider).KeyVariables()
	if stage.Live && stage.LiveKeyFile == "" && !slices.ContainsFunc(variables, func(name string) bool { return os.Getenv(name) != "" }) {
		return usageError{fmt.Errorf("--live needs your API key; pass --key-file, or set %s", variables[0])}
	}
	ctx, stop := interruptible()
	defer stop()
	r, end, err := stage.startTemporary(ctx)
	if err != nil {
		return err
	}
	defer end()
	e, err := engine.Load(r.Config, quietLogger())
	if err == nil && scene.StandIn {
		err = e.InstallLocalSkills(ctx)
	}
	if err != nil {
		return err
	}

	progress, command := newScreen(os.Stderr), "@"+r.Bot.Login+" "+scene.Command
	thread := r.Pull
	if scene.OnIssue {
		thread = r.Issue
	}
	about := "The model is scripted: no AI reads the code, and nothing is paid."
	if stage.Live {
		about = "The model is real, and your key pays for it."
	}
	fmt.Fprintf(progress, "GitHub is simulated. %s\nGit, the store, the sandbox and the %s CLI are real.\n\n", about, stage.Provider)
	fmt.Fprintf(progress, "%s comments %s on %q.\n\n", r.Writer.Login, progress.paint(bold, command), text.Line(thread.Title, 100))
	r.Hub.Say(thread, r.Writer, command)

	job, err := watchPass(ctx, e, progress)
	if err != nil {
		return err
	}
	printPosts(newScreen(os.Stdout), r, thread)
	if job.State != "published" {
		return fmt.Errorf("the job is %s: %s", job.State, job.Cause)
	}
	return nil
}

// follow is tail for a job that may not have been accepted yet.
func follow(ctx context.Context, tail func(context.Context, string, func(engine.Line)) error, id string, show func(engine.Line)) {
	for errors.Is(tail(ctx, id, show), engine.ErrSetup) && ctx.Err() == nil {
		time.Sleep(50 * time.Millisecond)
	}
}

// watchPass runs one pass and shows its only job as it goes.
func watchPass(ctx context.Context, e *engine.Engine, progress screen) (engine.JobDetail, error) {
	const id = "1"
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		follow(watching, e.Watch, id, progress.line)
	}()
	if err := e.Once(ctx, nil); err != nil {
		return engine.JobDetail{}, err
	}
	// Watch ends with the job, unless the pass has left that waiting.
	defer time.AfterFunc(2*time.Second, stopWatching).Stop()
	<-watched
	return e.Job(ctx, id)
}

func printPosts(out screen, r *rehearsal.Rehearsal, thread *hub.Thread) {
	for _, kind := range []hub.Kind{hub.Review, hub.LineComment, hub.Comment} {
		for _, post := range r.Hub.Posts(thread, r.Bot, kind) {
			heading := map[hub.Kind]string{
				hub.Review:      "Review by " + r.Bot.Login,
				hub.LineComment: fmt.Sprintf("On %s:%d", text.Line(post.Path, 200), post.Line),
				hub.Comment:     "Comment by " + r.Bot.Login,
			}[kind]
			fmt.Fprintf(out, "\n%s\n\n", out.paint(bold, heading))
			out.indented(post.Body)
		}
	}
}
