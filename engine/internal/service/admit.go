package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/roster"
	"github.com/minion-appliance/minion/engine/internal/task"
	"github.com/minion-appliance/minion/engine/internal/terms"
)

// admit turns an authorised request into a job. The intake gives it one at a
// time, so a policy's quota sees every job before this one.
func (s *Service) admit(_ context.Context, r request.Request) (request.Denial, error) {
	c := s.Roster.Config()
	person, personErr := s.People.Find(roster.Person{GitHub: r.Requester})
	usage, err := s.Journal.Recent(r, time.Now())
	if err := errors.Join(personErr, err); err != nil {
		return "", err
	}
	listed, _ := s.Roster.Repository(r.Repository.ID)
	spec, err := terms.Freeze(c, c.Commands[r.Command], listed, r, terms.Given{
		Main: chosen(person.Choices.Main, s.MainChoices, s.Main), Critic: chosen(person.Choices.Critic, s.CriticChoices, s.Critic),
		Author: fmt.Sprintf("%s <%d+%[1]s@users.noreply.github.com>", s.Bot.Login, s.Bot.ID),
	})
	if err != nil {
		return request.Denial("the command is unavailable: " + err.Error()), nil //nolint:nilerr // it is a denial
	}
	if overBudget := s.Ledger.Admit(r, usage.Requester.JobsLastHour, time.Now()); spec.Refusal == nil && overBudget != nil {
		spec = terms.Refused(spec, *overBudget)
	} else if spec.Delivery != nil {
		if spec, err = s.carryOn(spec); err != nil {
			return "", err
		}
	}
	accepted := job.Accepted{Spec: spec}
	if spec.Refusal == nil {
		accepted = s.Policies.AdmitRequest(spec, s.Approved, usage)
	}
	_, err = s.Journal.Accept(accepted)
	return "", err
}

// earlier visits the thread's jobs of the same action, newest first, for as long as they have records.
func (s *Service) earlier(spec job.Spec, visit func(job.Job) bool) error {
	return s.Journal.Earlier(spec.Request, spec.Action, time.Now().Add(-s.Config.Retention.Age-job.MaxHold-job.MaxQueueWait), visit)
}

// carryOn gives a delivery the tasks that an earlier one of the same list and base has finished.
func (s *Service) carryOn(spec job.Spec) (job.Spec, error) {
	err := s.earlier(spec, func(before job.Job) bool {
		switch {
		case before.Delivery == nil:
			return true
		case before.Outcome == nil && (before.Running || before.Next(time.Now()).Move != job.Record): // both would pay for the same tasks
			spec = terms.Refused(spec, job.Ended{Reason: job.UnderWay})
			return false
		case spec.Repeats(before.Spec):
			spec.Delivery.Done = before.Delivered
			return false
		}
		return true
	})
	return spec, err
}

// brief looks up what a job builds on, as late as can be.
func (s *Service) brief(ctx context.Context, j job.Job, repo *forge.Repo) (b task.Brief, err error) {
	switch j.Action {
	case request.Address:
		b.Evidence, err = s.lookups.Evidence(ctx, repo, j.Request)
	case request.Review:
		err = s.earlier(j.Spec, func(before job.Job) bool {
			if before.State() == job.Published && before.Request.Command == j.Request.Command {
				b.Reviewed = before.Result
			}
			return b.Reviewed == nil
		})
	}
	return b, err
}

// chosen is a person's choice if that is still offered, and otherwise the default.
func chosen(choice job.Model, offered []job.Model, fallback job.Model) job.Model {
	if slices.Contains(offered, choice) {
		return choice
	}
	return fallback
}
