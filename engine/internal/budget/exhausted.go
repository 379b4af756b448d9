package budget

import (
	"cmp"
	"slices"
	"time"
)

// An Exhausted budget is a daily one with nothing left. Both IDs are 0 for the bot's own.
type Exhausted struct {
	Repository, Requester int64
	Why                   string
}

// Exhausted lists a day's, the bot's own first.
func (l *Ledger) Exhausted(at time.Time) (all []Exhausted) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for a, spent := range l.spent {
		limit, whose, key := l.Terms.Total, "the bot's daily", "daily"
		if a.repository != 0 {
			limit, whose, key = l.Terms.Repository, "the repository's daily", "repository_daily"
		} else if a.requester != 0 {
			limit, whose, key = l.Terms.Requester, "the requester's daily", "requester_daily"
		}
		if why := limit.exhausted(spent, whose, key); why != "" && a.day == dayOf(at) {
			all = append(all, Exhausted{a.repository, a.requester, why})
		}
	}
	slices.SortFunc(all, func(a, b Exhausted) int {
		return cmp.Or(cmp.Compare(a.Requester, b.Requester), cmp.Compare(a.Repository, b.Repository))
	})
	return all
}
