package service

import (
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
)

func TestNewPostIsRetriedUntilGraphQLResolvesIt(t *testing.T) {
	t.Parallel()
	for name, privateMember := range map[string]bool{"a collaborator": false, "a private member": true} {
		w := newWorld(1, 1)
		if privateMember {
			w.listed[0].PrivateMembers = []*hub.User{w.writer}
		}
		w.plan(time.Minute, func() {
			w.hub.Inject(hub.NodeLag(3))
			w.ask(w.listed[0], nil, w.writer, "review", hub.Comment)
		})
		w.live(t, life{until: func(*Service) bool { return w.clock() > time.Hour }})
		expect.Equal(t, "the job of "+name, w.audit(t)[w.commands[0].key].State(), job.Published)
	}
}

func TestPostThatGraphQLNeverResolvesIsIgnoredInTheEnd(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 1)
	w.plan(time.Minute, func() {
		w.hub.Inject(hub.NodeLag(0))
		w.ask(w.listed[0], nil, w.writer, "review", hub.Comment).lapsed = 0
	})
	w.live(t, life{until: func(*Service) bool { return w.clock() > 3*time.Hour }})
	expect.Equal(t, "jobs", len(w.expectSound(t)), 0)
	expect.Contains(t, strings.Join(w.trace, "\n"), "ignored a mention")
}
