//go:build linux && soak

package tests

import (
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

// Neither limit can be set below a minute.
func TestStalledCallEndsAtEachTimeLimit(t *testing.T) {
	t.Parallel()
	for key, end := range map[string]string{"max_runtime_minutes": "expired/deadline", "inactivity_timeout_minutes": "expired/inactivity"} {
		t.Run(key, func(t *testing.T) {
			w := newWorld(t)
			w.configure("", key+" = 1")
			w.play(model.Script{Run: []string{"true"}, Faults: []model.Fault{{Request: 2, Stall: true}}})
			w.ask()
			w.startCapped("once").wait(0)
			w.expectJobs(end)
			w.tally(1, 0, 1)
			expect.Contains(t, w.posts(hub.Comment)[0].Body, "1m0s ("+key+", or an agent's ")
		})
	}
}
