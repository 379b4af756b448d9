package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
	"github.com/minion-appliance/minion/internal/tools"
)

// stageFlags are those that demo and rehearse share.
type stageFlags struct {
	rehearsal.Options
	provider, critic string
}

func (s *stageFlags) register(command *cobra.Command) {
	command.Flags().StringVar(&s.Repo, "repo", "", "make the last commit of the Git repository at `path` the pull request")
	command.Flags().StringVar(&s.provider, "provider", string(modelapi.Codex), "the `CLI`: codex or claude")
}

// start sets the rehearsal up, with the CLIs that it needs.
func (s *stageFlags) start(ctx context.Context) (_ *rehearsal.Rehearsal, err error) {
	if s.Provider, err = modelapi.ParseProvider(s.provider); err != nil {
		return nil, usageError{fmt.Errorf("--provider: %w", err)}
	}
	needed := []modelapi.Provider{s.Provider}
	if s.critic != "" {
		if s.Critic, err = modelapi.ParseProvider(s.critic); err != nil {
			return nil, usageError{fmt.Errorf("--critic: %w", err)}
		}
		needed = append(needed, s.Critic)
	}
	if !tools.HasSystemBubblewrap() {
		needed = append(needed, modelapi.Codex) // which brings one
	}
	s.Commands = map[modelapi.Provider]string{}
	for _, p := range needed {
		cli, ok := tools.Packaged(p)
		if !ok {
			if cli, err = install(ctx, p); err != nil {
				return nil, err
			}
		}
		s.Commands[p] = cli.Path
	}
	r, err := rehearsal.Start(ctx, s.Options)
	if err != nil {
		return nil, usageError{err}
	}
	return r, nil
}

// startTemporary is start in a folder that end removes.
func (s *stageFlags) startTemporary(ctx context.Context) (r *rehearsal.Rehearsal, end func(), err error) {
	if s.Dir, err = os.MkdirTemp("", "minion-demo-"); err != nil {
		return nil, nil, err
	}
	if r, err = s.start(ctx); err != nil {
		return nil, nil, errors.Join(err, os.RemoveAll(s.Dir))
	}
	return r, func() {
		r.Close()
		_ = os.RemoveAll(s.Dir) // it is in the temp folder
	}, nil
}

func rehearseCommand() *cobra.Command {
	var stage stageFlags
	var script string
	command := &cobra.Command{
		Use: "rehearse --dir DIR", Short: "Run a simulated GitHub and a scripted model, to try minion against", Args: cobra.NoArgs,
		Long: "Run the two servers on loopback until signalled. DIR gets a configuration for them, their\nlogs, and last of all rehearsal.json, with the addresses and tokens.",
		RunE: verb(func([]string) error { return rehearse(&stage, script) }),
	}
	stage.register(command)
	command.Flags().StringVar(&stage.Dir, "dir", "", "the `folder` for the rehearsal's files")
	command.Flags().StringVar(&stage.critic, "critic", "", "set adversarial to this `provider`")
	command.Flags().Uint16Var(&stage.Port, "port", 0, "GitHub's `port`; the model gets the next (default free ones)")
	command.Flags().StringVar(&script, "script", "", "the JSON `file` that the model follows, read anew for each conversation")
	return command
}

func rehearse(stage *stageFlags, script string) error {
	if stage.Dir == "" {
		return usageError{errors.New("--dir is needed; name a folder for the rehearsal's files")}
	}
	if script != "" {
		stage.Script = func() (model.Script, error) { return model.ReadScript(script) }
		if _, err := stage.Script(); errors.Is(err, fs.ErrNotExist) {
			fmt.Fprintf(os.Stderr, "%s does not exist; until it does, the model follows a built-in script.\n", script)
		} else if err != nil {
			return usageError{err}
		}
	}
	ctx, stop := interruptible()
	defer stop()
	r, err := stage.start(ctx)
	if err != nil {
		return err
	}
	defer r.Close()
	fmt.Fprintf(os.Stderr, `The rehearsal is ready; %s describes it. In another terminal:

  curl -H 'Authorization: Bearer %s' \
    -d '{"body": "@%s review"}' %srepos/%s/issues/%d/comments
  minion once --config %s

Press Ctrl-C to end it.
`, filepath.Join(r.Dir, "rehearsal.json"), r.Writer.Token, r.Bot.Login, r.APIURL, r.Repository.FullName(), r.Pull.Number, r.Config)
	<-ctx.Done()
	return nil
}
