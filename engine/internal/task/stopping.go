package task

import "github.com/minion-appliance/minion/engine/internal/job"

// A phase is what the loop does next.
type phase string

const (
	propose      phase = "proposal"
	verification phase = "verification" // of the earlier findings, in the critic's last conversation
	fullReview   phase = "full"         // in a fresh conversation that has seen nothing

	// The ends.
	accepted    phase = "accepted"
	capped      phase = "capped" // published under a caveat
	checksUnmet phase = "checks unmet"
	gateUnmet   phase = "gate unmet"
)

// A grade is the gist of a step. A proposal is blocked if it fails a check.
type grade int

const (
	approved grade = iota
	nits
	blocked
)

// stopping is the rule for when the rounds end.
type stopping struct {
	maxRounds int
	critic    *job.Critic
	gate      int // the clean reviews that are needed
}

// A loop is the state of the rounds.
type loop struct {
	next  phase
	round int

	toVerify bool  // the critic has findings that the next proposal answers
	open     grade // what this round's verification left open
	streak   int   // rounds in a row whose full review found no blocker
	clean    int   // full reviews of this proposal without a blocker
	good     bool  // this proposal has met the rule for acceptance
}

func firstRound() loop { return loop{next: propose, round: 1} }

// after returns the state once the step l.next has been graded.
func (s stopping) after(l loop, g grade) loop {
	last := l.round >= s.maxRounds
	// revise begins another round, or else ends as given.
	revise := func(end phase) loop {
		if last {
			l.next = end
			return l
		}
		if l.clean == 0 || g == blocked {
			l.streak = 0
		}
		return loop{next: propose, round: l.round + 1, toVerify: l.toVerify || l.next != propose, streak: l.streak}
	}
	atCap := capped
	if s.gate > 0 {
		atCap = gateUnmet
	}
	switch {
	case l.next == propose && g == blocked:
		return revise(checksUnmet)
	case l.next == propose && s.critic == nil:
		l.next = accepted
	case l.next == propose && l.toVerify:
		l.next = verification
	case l.next == verification && g == blocked && !last:
		return revise("")
	case l.next != fullReview:
		l.next, l.open = fullReview, g
	case g == blocked, l.open == blocked:
		return revise(atCap)
	default:
		if l.clean++; l.clean == 1 {
			l.streak++
			lenient := s.critic.NonblockingAfter > 0 && l.round >= s.critic.NonblockingAfter && l.streak >= s.critic.Streak
			l.good = lenient || (g == approved && l.open == approved)
		}
		switch {
		case !l.good && !last:
			return revise("")
		case l.clean < s.gate: // another full review
		case l.good:
			l.next = accepted
		default:
			l.next = capped
		}
	}
	return l
}
