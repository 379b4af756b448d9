package service

import (
	"context"
	"slices"

	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/lookup"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/task"
)

// brief looks up what a job builds on, as late as can be.
func (s *Service) brief(ctx context.Context, j job.Job, repo *forge.Repo) (b task.Brief, err error) {
	if b.Origin, err = s.lookups.Origin(ctx, repo, j.Request); err != nil {
		return b, err
	}
	switch j.Action {
	case request.Address:
		findings, err := s.findings(j.Request)
		if err != nil {
			return b, err
		}
		b.Evidence, err = s.lookups.Evidence(ctx, repo, j.Request, findings)
		return b, err
	case request.Review:
		err = s.earlier(j.Request, request.Review, func(before job.Job) bool {
			if before.Request.Command == j.Request.Command {
				b.Reviewed = published(before)
			}
			return b.Reviewed == nil
		})
	}
	return b, err
}

// findings gathers what the published reviews of a pull request have found. The latest review of each command says what is open.
func (s *Service) findings(r request.Request) (found lookup.Findings, err error) {
	seen := map[string]bool{}
	err = s.earlier(r, request.Review, func(before job.Job) bool {
		review := published(before)
		if review == nil {
			return true
		}
		if !seen[before.Request.Command] {
			found.Open = append(found.Open, review.Open()...)
		}
		seen[before.Request.Command] = true
		for _, e := range review.Earlier {
			if e.Fixed {
				found.Fixed = append(found.Fixed, e.Finding)
			}
		}
		return true
	})
	return found, err
}

// published returns a review's result with a link in each new finding, or nil if it is not on GitHub.
func published(review job.Job) *job.Result {
	if review.State() != job.Published || review.Result == nil {
		return nil
	}
	result := *review.Result
	result.Findings = slices.Clone(result.Findings)
	for i := range result.Findings {
		result.Findings[i].ReviewURL = review.Publication.URL
	}
	return &result
}
