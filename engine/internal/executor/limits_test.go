package executor

import (
	"errors"
	"testing"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/sandbox"
)

func TestOnlyTheLimitsThatStopACLIAreBlamed(t *testing.T) {
	l := &Local{settings: config.Sandbox{Limits: sandbox.Limits{Memory: 512 << 20, Processes: 128, Disk: 128 << 20}}}
	blame := func(need sandbox.Limits) error {
		return l.blameLimits(t.Context(), modelapi.Codex, func(trial *Local) error {
			has := trial.settings.Limits
			if has.Memory < need.Memory || has.Processes < need.Processes || has.Disk < need.Disk {
				return errors.New("crashed")
			}
			return nil
		})
	}
	expect.Error(t, blame(sandbox.Limits{Memory: 1 << 30}), "with sandbox.memory_mib = 512, and")
	expect.Error(t, blame(sandbox.Limits{Processes: 200}), "with sandbox.processes = 128, and")
	expect.Error(t, blame(sandbox.Limits{Disk: 1 << 30}), "with sandbox.disk_mib = 128, and")
	expect.Error(t, blame(sandbox.Limits{Memory: 1 << 30, Processes: 200}), "memory_mib = 512 and sandbox.processes = 128")
	expect.NoError(t, blame(sandbox.Limits{Memory: 1 << 40}))
}
