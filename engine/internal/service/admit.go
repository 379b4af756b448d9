package service

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
)

// admit turns an authorised request into a job. The intake gives it one at a
// time, so a policy's quota sees every job before this one.
func (s *Service) admit(_ context.Context, r request.Request) (request.Denial, error) {
	skills, err := s.Config.SkillsOf(s.Config.Commands[r.Command])
	if err != nil {
		return request.Denial("the command is unavailable: " + err.Error()), nil //nolint:nilerr // it is a denial
	}
	accepted := job.Accepted{Spec: s.freeze(r, skills)}
	if accepted.Spec.Refusal == nil {
		usage, err := s.Journal.Recent(r, time.Now())
		if err != nil {
			return "", err
		}
		accepted = s.Policies.AdmitRequest(accepted.Spec, s.Approved, usage)
	}
	_, err = s.Journal.Accept(accepted)
	return "", err
}

// freeze fixes all that a job will work with, whatever changes afterwards.
func (s *Service) freeze(r request.Request, skills []job.Skill) job.Spec {
	c := s.Config
	command := c.Commands[r.Command]
	spec := job.Spec{
		Request: r, Action: command.Action, Main: s.Main,
		Limits: job.Limits{Runtime: c.MaxRuntime, Inactivity: c.Inactivity, Grace: c.PublicationGrace, Tokens: c.JobTokens, DiffBytes: c.MaxDiffBytes, MaxRounds: c.Rounds.Max},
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
	default:
		spec.Skills = skills
		if s.Critic.Provider != "" {
			spec.Critic = &job.Critic{Model: s.Critic, NonblockingAfter: c.Rounds.NonblockingAfter, Streak: c.Rounds.Streak}
			spec.Critic.Skills = c.Skills().Available(c.AlwaysOnSkills)
		}
		if listed, _ := s.Roster.Repository(r.Repository.ID); command.Action == request.Fix {
			spec.Limits.CleanReviews = c.Rounds.CleanReviews(listed, r.Requester.ID)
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
