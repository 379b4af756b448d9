package engine

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/policy"
	"github.com/minion-appliance/minion/engine/internal/request"
)

// admission turns authorised requests into jobs. The intake gives it one at a
// time, so a policy's quota sees every job before this one.
type admission struct {
	config       *config.Config
	main, critic job.Model
	bot          request.Account
	approved     []job.Model
	journal      *journal.Journal
	policies     *policy.Registry
}

func (a admission) admit(_ context.Context, r request.Request) (request.Denial, error) {
	skills, err := skillsOf(a.config, a.config.Commands[r.Command])
	if err != nil {
		return request.Denial("the command is unavailable: " + err.Error()), nil //nolint:nilerr // it is a denial
	}
	accepted := job.Accepted{Spec: a.freeze(r, skills)}
	if accepted.Spec.Refusal == nil {
		usage, err := a.journal.Recent(r, time.Now())
		if err != nil {
			return "", err
		}
		accepted = a.policies.AdmitRequest(accepted.Spec, a.approved, usage)
	}
	_, err = a.journal.Accept(accepted)
	return "", err
}

// freeze fixes all that a job will work with, whatever changes afterwards.
func (a admission) freeze(r request.Request, skills []job.Skill) job.Spec {
	c := a.config
	command := c.Commands[r.Command]
	spec := job.Spec{
		Request: r, Action: command.Action, Main: a.main,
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
		if a.critic.Provider != "" {
			spec.Critic = &job.Critic{Model: a.critic, NonblockingAfter: c.Rounds.NonblockingAfter, Streak: c.Rounds.Streak}
			spec.Critic.Skills = c.Skills().Available(c.AlwaysOnSkills)
		}
		if listed, _ := c.Repository(r.Repository.ID); command.Action == request.Fix {
			spec.Limits.CleanReviews = c.Rounds.CleanReviews(listed, r.Requester.ID)
			spec.Fix = &job.FixTerms{
				Author: fmt.Sprintf("%s <%d+%[1]s@users.noreply.github.com>", a.bot.Login, a.bot.ID), Checks: listed.Checks, Setup: listed.Setup, AllowHosts: listed.AllowHosts,
				MaxFiles: c.Rounds.MaxFixFiles, MaxBytes: c.Rounds.MaxFixBytes, AllowWorkflows: listed.AllowWorkflowChanges,
			}
		}
		return spec
	}
	spec.Request.Thread.Description, spec.Request.Notes = "", "" // never read, and possibly huge
	return spec
}
