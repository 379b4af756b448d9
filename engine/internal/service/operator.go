package service

import (
	"context"
	"errors"
	"fmt"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/source"
)

// StopIneligible stops the open jobs that the configuration in force does not
// allow, and counts them. They get no reply, since the gate refuses that too.
func (s *Service) StopIneligible(by string) (stopped int, _ error) {
	for _, j := range s.Journal.Open() {
		r := j.Request
		served, listed := s.Roster.Repository(r.Repository.ID)
		if j.Outcome != nil || j.Stop != "" || (listed && served.Screen(r.Requester, s.Bot.ID, r.Command) == "") {
			continue
		}
		err := s.Journal.Append(j.ID, job.StopRequested{Person: job.Person{By: by + ", whose edit shut it out"}})
		if err == nil {
			stopped++
		} else if !errors.Is(err, job.ErrFenced) { // which means that it has just ended
			return stopped, err
		}
	}
	return stopped, nil
}

// Diff makes a saved patch's commit again, and returns what it changes, cut to about limit bytes.
func (s *Service) Diff(ctx context.Context, j job.Job, limit int) (diff string, _ error) {
	token, err := s.Hub.Token(ctx)
	if err != nil {
		return "", err
	}
	err = s.Sources.Borrow(ctx, j.Request.Repository, token, j.Request.Thread, func(change *source.Change) error {
		staged, err := change.Stage(ctx, *j.Result.Patch)
		if err != nil {
			return fmt.Errorf("make the commit: %w", err)
		}
		defer staged.Close()
		diff, err = staged.Diff(ctx, limit)
		return err
	})
	return diff, err
}
