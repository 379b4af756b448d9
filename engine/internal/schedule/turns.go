package schedule

import (
	"cmp"
	"slices"
)

// turns shares something out fairly. Every other turn goes round the
// repositories, and within one round its requesters; the rest go round the
// requesters, and within one round their repositories. So neither a busy
// repository nor a busy person can keep others waiting, and nobody starves.
type turns struct {
	taken int
	last  map[lane]int // when each last had one
}

// A lane is a place in one of the two rounds. inner is 0 for the outer one as a whole.
type lane struct {
	byRequester  bool
	outer, inner int64
}

// take removes from waiting, which is oldest first, the one whose turn it is.
func (t *turns) take(waiting []start) (next start, rest []start) {
	byRequester := t.taken%2 == 1
	lanes := func(s start) (whole, part lane) {
		outer, inner := s.job.Request.Repository.ID, s.job.Request.Requester.ID
		if byRequester {
			outer, inner = inner, outer
		}
		return lane{byRequester, outer, 0}, lane{byRequester, outer, inner}
	}
	at := 0
	for i := range waiting {
		whole, part := lanes(waiting[i])
		bestWhole, bestPart := lanes(waiting[at])
		if cmp.Or(t.last[whole]-t.last[bestWhole], t.last[part]-t.last[bestPart]) < 0 {
			at = i
		}
	}
	if t.taken++; t.last == nil {
		t.last = map[lane]int{}
	}
	next = waiting[at]
	whole, part := lanes(next)
	t.last[whole], t.last[part] = t.taken, t.taken
	return next, slices.Delete(waiting, at, at+1)
}
