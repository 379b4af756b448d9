package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/roster"
	"github.com/minion-appliance/minion/engine/internal/terms"
)

// admit turns an authorised request into a job. The intake gives it one at a
// time, so a policy's quota sees every job before this one.
func (s *Service) admit(ctx context.Context, r request.Request) (request.Denial, error) {
	c := s.Roster.Config()
	person, personErr := s.People.Find(roster.Person{GitHub: r.Requester})
	usage, err := s.Journal.Recent(r, time.Now())
	if err := errors.Join(personErr, err); err != nil {
		return "", err
	}
	listed, _ := s.Roster.Repository(r.Repository.ID)
	spec, err := terms.Freeze(c, c.Commands[r.Command], listed, r, terms.Given{
		Main: chosen(person.Choices.Main, s.MainChoices, s.Main), Critic: chosen(person.Choices.Critic, s.CriticChoices, s.Critic),
		Author: s.Hub.Author(s.Bot.Account),
	})
	if err != nil {
		return request.Denial("the command is unavailable: " + err.Error()), nil //nolint:nilerr // it is a denial
	}
	if spec.Fix != nil {
		// The thread has been read by now. What is frozen must be what the requester saw, and later edits do not count.
		edited, err := s.Hub.LastEdit(ctx, r.Thread)
		if err != nil {
			return "", err
		}
		if !edited.Before(r.Source.At) {
			spec = terms.Refused(spec, job.Ended{Reason: job.ThreadEdited, Detail: "the thread was edited at " + edited.Format(time.RFC3339)})
		}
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

// earlier visits the jobs of an action in a request's thread, newest first, for as long as they have records.
func (s *Service) earlier(r request.Request, action request.Action, visit func(job.Job) bool) error {
	since := time.Now().Add(-s.Config.Retention.Age - job.MaxHold - job.MaxQueueWait - job.MaxPublishWait)
	return s.Journal.Earlier(r, action, since, visit)
}

// carryOn gives a delivery the tasks that an earlier one of the same list and base has finished.
func (s *Service) carryOn(spec job.Spec) (job.Spec, error) {
	err := s.earlier(spec.Request, spec.Action, func(before job.Job) bool {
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

// chosen is a person's choice if that is still offered, and otherwise the default.
func chosen(choice job.Model, offered []job.Model, fallback job.Model) job.Model {
	if slices.Contains(offered, choice) {
		return choice
	}
	return fallback
}
