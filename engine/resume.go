package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/control"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/local"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/engine/internal/terms"
	"github.com/minion-appliance/minion/engine/internal/work"
)

// A Terminal is a person's: its files In and Out, and Resized, which is told when its size changes.
type Terminal = executor.Terminal

// Resume puts a message to a finished job's conversation, as a local job that
// publishes nothing. The earlier job's record stays as it is.
func (e *Engine) Resume(ctx context.Context, id, message string, display Display) (RunResult, error) {
	if strings.TrimSpace(message) == "" {
		return RunResult{}, setup(errors.New("the message is empty; `minion jobs connect` needs none"))
	}
	return e.follow(ctx, id, "resume", message, nil, display)
}

// Connect is Resume with the CLI's own interface, which runs in the sandbox, until the person leaves it.
func (e *Engine) Connect(ctx context.Context, id string, terminal Terminal) (RunResult, error) {
	return e.follow(ctx, id, "connect", "", &terminal, Display{})
}

func (e *Engine) follow(ctx context.Context, id, command, message string, terminal *Terminal, display Display) (_ RunResult, err error) {
	before, err := askAbout(ctx, e, control.Whole, id, itself)
	if err != nil {
		return RunResult{}, err
	} else if before.Outcome == nil {
		return RunResult{}, setup(fmt.Errorf("job %s is %s; wait for its end with `minion jobs tail %[1]s`", id, before.State()))
	}
	keeper, _ := e.keeper(id)
	transcript, err := work.ReadTranscript(keeper.config.TranscriptsDir(), before)
	if errors.Is(err, fs.ErrNotExist) {
		return RunResult{}, setup(fmt.Errorf("job %s has no conversation to go on with: the model had not answered, or the job was interrupted", id))
	} else if err != nil {
		return RunResult{}, err
	}
	s, err := e.openSession(ctx, config.Cast{Provider: string(before.Main.Provider), Model: before.Main.Name, Effort: before.Main.Effort, Critic: "none"})
	if err != nil {
		return RunResult{}, err
	}
	defer func() { err = errors.Join(err, s.close(ctx)) }()
	mirror := source.Bare(source.MirrorDir(keeper.config.MirrorsDir(), before.Request.Repository.ID))
	if mirror.Commit(ctx, before.Request.Thread.Head) == "" {
		return RunResult{}, setup(fmt.Errorf("the commit of job %s is no longer kept; start a new job", id))
	} else if err := mirror.View(ctx, s.ViewDir()); err != nil {
		return RunResult{}, err
	}
	s.Runner.Sequel = executor.Sequel{Transcript: transcript, Terminal: terminal}
	return s.do(ctx, display, func() (job.Spec, error) {
		spec := local.Sequel(before, id, local.NewRequest(mirror, s.ViewDir(), command, message, before.Request.Thread), terms.Limits(s.Config))
		if terminal != nil { // a person may think for as long as they like
			spec.Limits.Inactivity = spec.Limits.Runtime
		}
		return spec, nil
	})
}
