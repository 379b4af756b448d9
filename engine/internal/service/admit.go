package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/roster"
)

// admit turns an authorised request into a job. The intake gives it one at a
// time, so a policy's quota sees every job before this one.
func (s *Service) admit(_ context.Context, r request.Request) (request.Denial, error) {
	c := s.Roster.Config()
	skills, err := c.SkillsOf(c.Commands[r.Command])
	if err != nil {
		return request.Denial("the command is unavailable: " + err.Error()), nil //nolint:nilerr // it is a denial
	}
	person, personErr := s.People.Find(roster.Person{GitHub: r.Requester})
	usage, err := s.Journal.Recent(r, time.Now())
	if err := errors.Join(personErr, err); err != nil {
		return "", err
	}
	accepted := job.Accepted{Spec: s.freeze(c, r, skills, person.Choices, s.Ledger.Admit(r, usage.Requester.JobsLastHour, time.Now()))}
	if accepted.Spec.Refusal == nil {
		accepted = s.Policies.AdmitRequest(accepted.Spec, s.Approved, usage)
	}
	_, err = s.Journal.Accept(accepted)
	return "", err
}

// chosen is a person's choice if that is still offered, and otherwise the default.
func chosen(choice job.Model, offered []job.Model, fallback job.Model) job.Model {
	if slices.Contains(offered, choice) {
		return choice
	}
	return fallback
}

// freeze fixes all that a job will work with, whatever changes afterwards.
func (s *Service) freeze(c *config.Config, r request.Request, skills []job.Skill, choices roster.Choices, overBudget *job.Ended) job.Spec {
	command := c.Commands[r.Command]
	spec := job.Spec{
		Request: r, Action: command.Action, Main: chosen(choices.Main, s.MainChoices, s.Main),
		Limits: job.Limits{
			Runtime: c.MaxRuntime, Inactivity: c.Inactivity, Grace: c.PublicationGrace, DiffBytes: c.MaxDiffBytes, MaxRounds: c.Rounds.Max,
			Tokens: c.Budget.Job.Tokens, Cost: c.Budget.Job.Cost, Turns: c.Budget.JobTurns,
		},
	}
	size := len(strings.TrimSpace(r.Thread.Title)) + len(strings.TrimSpace(r.Thread.Description)) + len(r.Notes)
	switch {
	case !command.Action.Fits(r.Thread.Kind):
		spec.Refusal = &job.Ended{Reason: job.WrongThread, Note: "it is for pull requests"}
		if r.Thread.Kind == request.PullRequest {
			spec.Refusal.Note = "it is for issues"
		}
	case size > c.MaxContextBytes:
		spec.Refusal = &job.Ended{
			Reason: job.ContextTooLarge,
			Note:   fmt.Sprintf("they have %d bytes, and the limit is %d (max_github_context_bytes)", size, c.MaxContextBytes),
		}
	case overBudget != nil:
		spec.Refusal = overBudget
	default:
		spec.Skills = skills
		if s.Critic.Provider != "" {
			spec.Critic = &job.Critic{
				Model: chosen(choices.Critic, s.CriticChoices, s.Critic), Skills: c.CriticSkills(), NonblockingAfter: c.Rounds.NonblockingAfter, Streak: c.Rounds.Streak,
			}
		}
		if listed, _ := s.Roster.Repository(r.Repository.ID); command.Action == request.Fix {
			spec.Limits.CleanReviews = c.CleanReviews(listed, r.Requester.ID)
			spec.Fix = &job.FixTerms{
				Author: fmt.Sprintf("%s <%d+%[1]s@users.noreply.github.com>", s.Bot.Login, s.Bot.ID), Checks: listed.Checks, Setup: listed.Setup, AllowHosts: listed.AllowHosts,
				MaxFiles: c.Rounds.MaxFixFiles, MaxBytes: c.Rounds.MaxFixBytes, AllowWorkflows: listed.AllowWorkflowChanges,
			}
		}
		return spec
	}
	spec.Request.Thread.Description, spec.Request.Notes = "", "" // never read, and possibly huge
	return spec
}
