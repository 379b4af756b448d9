package config

import (
	"slices"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// MaxRounds is the most that any count of rounds or reviews can be.
const MaxRounds = 20

// Rounds says how a proposal is criticised and revised.
type Rounds struct {
	Critic                        Role // its Provider is empty for none
	Max, NonblockingAfter, Streak int
	MaxFixFiles, MaxFixBytes      int

	cleanReviews int
	requesters   []requester
}

type requester struct {
	id           int64
	cleanReviews int
}

func (r Rounds) requester(id int64) int {
	return slices.IndexFunc(r.requesters, func(each requester) bool { return each.id == id })
}

// CleanReviews is how many a fix needs: the repository's number, or else the
// requester's, or else everyone's. An edit cannot go below what the file asks for.
func (c *Config) CleanReviews(repository Repository, requesterID int64) int {
	r := c.Rounds
	if r.Critic.Provider == "" {
		return 0
	}
	written := []int{repository.CleanReviews, -1, -1}
	if own := r.requester(requesterID); own >= 0 {
		written[1] = r.requesters[own].cleanReviews
	}
	if _, set := c.lines["clean_reviews"]; set {
		written[2] = r.cleanReviews
	}
	edited := []*int{c.edits.Repositories[repository.RepositoryID].CleanReviews, c.edits.Requesters[requesterID].CleanReviews, c.edits.CleanReviews}
	floor := slices.IndexFunc(written, func(n int) bool { return n >= 0 })
	for level, edit := range edited {
		switch {
		case edit != nil && floor >= 0:
			return max(*edit, written[floor])
		case edit != nil:
			return *edit
		case level == floor:
			return written[floor]
		}
	}
	return r.cleanReviews
}

func (l *loader) rounds(f file, providers map[modelapi.Provider]Provider) Rounds {
	most := l.number("critic_stopping.max_rounds", f.CriticStopping.MaxRounds, 5, 1, MaxRounds)
	r := Rounds{
		Max:              int(most),
		NonblockingAfter: int(l.number("critic_stopping.nonblocking_after_round", f.CriticStopping.NonblockingAfter, most-1, 0, most)),
		Streak:           int(l.number("critic_stopping.consecutive_no_blocker_rounds", f.CriticStopping.Streak, 2, 0, MaxRounds)),
		MaxFixFiles:      int(l.number("max_fix_files", f.MaxFixFiles, 100, 1, 10_000)),
		MaxFixBytes:      int(l.number("max_fix_bytes", f.MaxFixBytes, 1<<20, 1, 32<<20)),
		cleanReviews:     int(l.number("clean_reviews", f.CleanReviews, 1, 0, MaxRounds)),
	}
	if f.Adversarial != "" {
		r.Critic = l.role(job.CriticRole, "adversarial", f.Adversarial, f.CriticSettings, providers)
	}
	for key := range l.written {
		if f.Adversarial == "" && (strings.HasSuffix(key, "clean_reviews") || (key == "critic_settings" && f.CriticSettings.isSet())) {
			l.warn(key, "has no effect without a critic; set adversarial")
		}
	}
	for i, each := range f.Requesters {
		key := element("requesters", i)
		if r.requester(each.ID) >= 0 || each.ID <= 0 {
			l.fail(key+".id", "must be an account's numeric ID, listed once; `gh api users/LOGIN --jq .id` prints it")
		}
		r.requesters = append(r.requesters, requester{each.ID, int(l.number(key+".clean_reviews", each.CleanReviews, int64(r.cleanReviews), 0, MaxRounds))})
	}
	return r
}
