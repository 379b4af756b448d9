// Package terms fixes all that a job will work with, whatever changes afterwards.
package terms

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/task"
	"github.com/minion-appliance/minion/engine/internal/tasklist"
)

// Given is what a job has apart from the configuration and its request.
type Given struct {
	Main, Critic job.Model // the critic's Provider is empty for none
	Author       string    // of its commits
	// Delivery, if not nil, stands in for the task list of the thread.
	Delivery *job.Delivery
}

// maxTasks bounds a delivery.
const maxTasks = 30

// Freeze fails if the command is unavailable.
func Freeze(c *config.Config, command config.Command, listed config.Repository, r request.Request, given Given) (job.Spec, error) {
	spec := job.Spec{
		Request: r, Action: command.Action, Main: given.Main,
		Retrospective: command.Retrospective, Lookups: command.GitHubTools, Servers: command.Servers,
	}
	agent, about, agentErr := command.LoadAgent()
	skills, err := c.SkillsOf(command)
	if err := errors.Join(agentErr, err); err != nil {
		return spec, err
	}
	spec.Agent, spec.Skills, spec.Limits = agent, skills, about.Narrow(Limits(c))
	if refusal := objection(c, listed, spec, given.Delivery != nil); refusal != nil {
		return Refused(spec, *refusal), nil
	}
	if spec.Action == request.Review {
		spec.Review = listed.Review
	}
	if spec.Action.Edits() {
		spec.Limits.CleanReviews = c.CleanReviews(listed, r.Requester.ID)
		spec.Fix = &job.FixTerms{
			Author: given.Author, Checks: listed.Checks, Setup: listed.Setup, AllowHosts: listed.AllowHosts,
			MaxFiles: c.Rounds.MaxFixFiles, MaxBytes: c.Rounds.MaxFixBytes, AllowWorkflows: listed.AllowWorkflowChanges,
		}
	}
	if spec.Action == request.Deliver { // each commit needs a review, if need be by the main model in a fresh conversation
		given.Critic, spec.Limits.CleanReviews = cmp.Or(given.Critic, given.Main), max(1, spec.Limits.CleanReviews)
		spec.Delivery = cmp.Or(given.Delivery, &job.Delivery{Tasks: openTasks(r.Thread.Description), Since: r.Thread.Head})
	}
	if given.Critic.Provider != "" {
		spec.Critic = &job.Critic{Model: given.Critic, Skills: c.CriticSkills(), NonblockingAfter: c.Rounds.NonblockingAfter, Streak: c.Rounds.Streak}
	}
	return spec, nil
}

// Limits are those of the configuration.
func Limits(c *config.Config) job.Limits {
	return job.Limits{
		Runtime: c.MaxRuntime, Inactivity: c.Inactivity, Grace: c.PublicationGrace, DiffBytes: c.MaxDiffBytes, MaxRounds: c.Rounds.Max,
		Tokens: c.Budget.Job.Tokens, Cost: c.Budget.Job.Cost, Turns: c.Budget.JobTurns,
	}
}

// Refused is a job that only gets its fixed reply. It keeps nothing that would not be read, and may be huge.
func Refused(spec job.Spec, why job.Ended) job.Spec {
	spec.Request.Thread.Description, spec.Request.Notes = "", ""
	return job.Spec{Request: spec.Request, Action: spec.Action, Main: spec.Main, Limits: spec.Limits, Refusal: &why}
}

func objection(c *config.Config, listed config.Repository, spec job.Spec, ownList bool) *job.Ended {
	r := spec.Request
	size := len(strings.TrimSpace(r.Thread.Title)) + len(strings.TrimSpace(r.Thread.Description)) + len(r.Notes)
	switch {
	case !spec.Action.Fits(r.Thread.Kind) && r.Thread.Kind == request.PullRequest:
		return &job.Ended{Reason: job.WrongThread, Note: "it is for issues; " + addressHint(c, listed)}
	case !spec.Action.Fits(r.Thread.Kind):
		return &job.Ended{Reason: job.WrongThread, Note: "it is for pull requests"}
	case ownList:
		return nil
	case size > c.MaxContextBytes:
		return &job.Ended{Reason: job.ContextTooLarge, Note: fmt.Sprintf("they have %d bytes, and the limit is %d (max_github_context_bytes)", size, c.MaxContextBytes)}
	case spec.Action != request.Deliver:
		return nil
	}
	if n := len(openTasks(r.Thread.Description)); n == 0 {
		return &job.Ended{Reason: job.BadTaskList, Note: "it has none outside code, quotes and comments"}
	} else if n > maxTasks {
		return &job.Ended{Reason: job.BadTaskList, Note: fmt.Sprintf("it has %d, and the limit is %d; split the issue", n, maxTasks)}
	}
	return nil
}

// addressHint names the repository's command that changes a pull request.
func addressHint(c *config.Config, listed config.Repository) string {
	for _, name := range slices.Sorted(maps.Keys(listed.Commands)) {
		if c.Commands[name].Action == request.Address {
			return fmt.Sprintf("to have a pull request changed, use `%s`", name)
		}
	}
	return "pull requests are changed by `address`, which the bot's operator has not enabled here"
}

func openTasks(markdown string) (tasks []job.Task) {
	list := tasklist.Parse([]byte(task.Shown(markdown)))
	for _, at := range list.Open() {
		tasks = append(tasks, job.Task{Text: list.Items[at].Text})
	}
	return tasks
}
