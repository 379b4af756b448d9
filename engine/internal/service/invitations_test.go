package service

import (
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
)

func TestInvitedRepositoryIsServedWhileItsOwnerIsPinned(t *testing.T) {
	t.Parallel()
	for n := 1; ; n++ { // the power is cut at each point in turn
		w := newWorld(1, 0)
		w.settings = "invitation_owners = [\"acme\"]\ninvitation_owner_ids = [77]"
		r, left := w.addRepository(w.owner), n
		delete(r.Roles, w.bot)
		w.cutsPower = func(string) bool { left--; return left == 0 }
		w.plan(time.Minute, func() { w.hub.Invite(hub.Invitation{Repository: r, Invitee: w.bot, Role: "write"}) })
		w.live(t, life{once: true, down: 2 * time.Minute})
		w.cutsPower = func(string) bool { return false }
		w.plan(18*time.Minute, func() { w.ask(r, nil, w.writer, "audit", hub.Comment) })
		w.settle(t, time.Hour)
		expect.Equal(t, "state", w.expectSound(t)[w.commands[0].key].State(), job.Published)
		if left <= 0 {
			continue
		}

		w.settings = ""
		w.plan(time.Hour, func() { w.ask(r, nil, w.writer, "audit", hub.Comment).lapsed = 0 })
		w.live(t, life{once: true, down: time.Hour})
		expect.Equal(t, "jobs once the owner is removed", len(w.expectSound(t)), 1)
		return
	}
}
