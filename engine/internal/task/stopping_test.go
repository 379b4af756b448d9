package task

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/expect"
)

func (l loop) over() bool { return l.next != propose && l.next != verification && l.next != fullReview }

func TestEachWayTheRoundsEnd(t *testing.T) {
	strict, lenient := &job.Critic{}, &job.Critic{NonblockingAfter: 2, Streak: 2}
	// A step is its phase's initial and its grade: + approved, ~ nits, - blocked.
	for _, c := range []struct {
		rule  stopping
		steps string
		want  phase
	}{
		{stopping{2, nil, 0}, "p- p+", accepted},
		{stopping{2, nil, 0}, "p- p-", checksUnmet},
		{stopping{5, strict, 0}, "p+ f+", accepted},
		{stopping{5, strict, 0}, "p- p+ f- p- p+ v- p+ v+ f+", accepted},
		{stopping{3, strict, 0}, "p+ f~ p+ v~ f+ p+ v+ f+", accepted},
		{stopping{5, lenient, 0}, "p+ f~ p+ v~ f~", accepted},
		{stopping{5, lenient, 0}, "p+ f~ p+ v- p+ v+ f~ p+ v+ f~", accepted},
		{stopping{2, strict, 0}, "p+ f- p+ v- f+", capped},
		{stopping{1, strict, 0}, "p+ f~", capped},
		{stopping{5, strict, 3}, "p+ f+ f~ f- p+ v+ f+ f+ f+", accepted},
		{stopping{1, strict, 2}, "p+ f~ f~", capped},
		{stopping{1, strict, 2}, "p+ f+ f-", gateUnmet},
		{stopping{2, strict, 1}, "p+ f- p+ v- f+", gateUnmet},
	} {
		l := firstRound()
		for step := range strings.FieldsSeq(c.steps) {
			if l.over() || l.next[0] != step[0] {
				t.Fatalf("%s: at %s the next step is %s", c.steps, step, l.next)
			}
			l = c.rule.after(l, grade(strings.IndexByte("+~-", step[1])))
		}
		expect.Equal(t, c.steps, l.next, c.want)
	}
}

func TestRoundsAreBoundedAndEndInAFullReview(t *testing.T) {
	expect.Seeded(t)
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			number := func(most int) int { return rapid.IntRange(0, most).Draw(t, "number") }
			rule := stopping{1 + number(5), &job.Critic{NonblockingAfter: number(5), Streak: number(3)}, number(2)}
			calls, clean, last, l := 0, 0, propose, firstRound()
			for ; !l.over(); calls++ {
				g := grade(number(2))
				if last, clean = l.next, clean+1; last != fullReview || g == blocked {
					clean = 0
				}
				l = rule.after(l, g)
			}
			published := l.next == accepted || l.next == capped
			switch {
			case l.round > rule.maxRounds, rule.gate == 0 && calls > 3*l.round-1:
				t.Fatalf("%d calls in %d rounds", calls, l.round)
			case published && (last != fullReview || clean < rule.gate), l.next == accepted && clean == 0:
				t.Fatalf("%s after a %s, with %d clean reviews of %d", l.next, last, clean, rule.gate)
			}
		}
	})
}
