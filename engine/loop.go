package engine

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/local"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/text"
)

// A LoopRequest is for the items of a checklist. Of its RunRequest, Command is
// "deliver" if it is empty, and Action, Base and Uncommitted are not used.
type LoopRequest struct {
	RunRequest
	File string
	// MaxIterations bounds the jobs.
	MaxIterations int
	// Poll is how often a list with no open item is read again. With 0, Loop returns instead.
	Poll time.Duration
}

// maxStalls is how many jobs in a row may fail.
const maxStalls = 2

// Loop delivers each open item of a checklist as one commit on a branch of its
// own, in which the item is ticked, and then has the whole branch reviewed. It
// goes on from that branch after a restart. It returns nil when ctx is done.
func (e *Engine) Loop(ctx context.Context, r LoopRequest, display Display, ended func(RunResult)) error {
	r.Command, r.Action, r.Repo = cmp.Or(r.Command, "deliver"), string(request.Deliver), cmp.Or(r.Repo, filepath.Dir(r.File))
	err := e.inSession(ctx, r.RunRequest, func(s *session, o order) error {
		list, err := local.OpenChecklist(ctx, o.repo, r.File)
		if err != nil {
			return setup(err)
		}
		defer list.Close()
		return (&loop{LoopRequest: r, session: s, order: o, list: list, display: display, ended: ended}).run(ctx)
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

type loop struct {
	LoopRequest
	session *session
	order   order
	list    *local.Checklist
	display Display
	ended   func(RunResult)
}

func (l *loop) say(format string, args ...any) {
	if l.display.Line != nil {
		l.display.Line(Line{At: time.Now(), Kind: "task", Text: fmt.Sprintf(format, args...)})
	}
}

func (l *loop) run(ctx context.Context) error {
	for iteration, stalls := 1, 0; ctx.Err() == nil; iteration++ {
		round, err := l.await(ctx)
		if err != nil || round == nil {
			return setup(err)
		} else if iteration > l.MaxIterations {
			return fmt.Errorf("the limit is %s (--max-iterations), and work is left; run it again to go on", text.Count(l.MaxIterations, "iteration"))
		}
		l.say("iteration %d of at most %d: %s", iteration, l.MaxIterations, text.Count(round.Open, "open item"))
		result, err := l.deliver(ctx, round)
		if err != nil {
			return err
		}
		l.ended(result)
		switch stalls++; {
		case result.State == string(job.Published):
			stalls = 0
		case result.Reason == string(job.NeedsAnswer):
			return fmt.Errorf("the model asks: %s\nRun it again with your answer in --notes", result.Cause)
		case stalls == maxStalls, result.State == string(job.Stopped), result.State == string(job.Refused):
			return fmt.Errorf("no progress was made: job %s is %s: %s", result.ID, result.State, result.Cause)
		}
	}
	return nil
}

// await returns nil if there is nothing to do, and no use in waiting.
func (l *loop) await(ctx context.Context) (*local.Round, error) {
	for idle := false; ; idle = true {
		if round, err := l.list.Next(ctx); err != nil || round != nil {
			return round, err
		} else if l.Poll == 0 {
			l.say("%s has no open item", l.File)
			return nil, nil
		} else if !idle {
			l.say("%s has no open item; watching it for more", l.File)
		}
		select {
		case <-ctx.Done():
			return nil, nil
		case <-time.After(l.Poll):
		}
	}
}

func (l *loop) deliver(ctx context.Context, round *local.Round) (RunResult, error) {
	if err := l.order.repo.View(ctx, l.session.ViewDir()); err != nil {
		return RunResult{}, err
	}
	result, err := l.session.do(ctx, l.display, func() (job.Spec, error) {
		return l.order.freeze(l.session, round.Thread, round.Local, &round.Delivery)
	})
	if err != nil || round.Open > 0 || result.State != string(job.Published) {
		return result, err
	}
	if repair := result.Result.Patch; repair != nil {
		return result, l.list.Reviewed(repair.Commit)
	}
	return result, l.list.Reviewed(round.Thread.Head)
}
