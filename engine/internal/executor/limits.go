package executor

import (
	"context"
	"fmt"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/sandbox"
)

// A raise sets some limits that are below their defaults to those.
type raise struct {
	settings []string // as they stand in the configuration
	limits   sandbox.Limits
}

// raises returns one raise for each limit that is below its default, and last one for them all.
func raises(set sandbox.Limits) (each []raise) {
	usual, all := config.DefaultSandboxLimits, raise{limits: set}
	add := func(key string, value int64, change func(*sandbox.Limits)) {
		one := raise{[]string{fmt.Sprintf("sandbox.%s = %d", key, value)}, set}
		change(&one.limits)
		change(&all.limits)
		each, all.settings = append(each, one), append(all.settings, one.settings...)
	}
	if set.Memory < usual.Memory {
		add("memory_mib", set.Memory>>20, func(l *sandbox.Limits) { l.Memory = usual.Memory })
	}
	if set.Processes < usual.Processes {
		add("processes", int64(set.Processes), func(l *sandbox.Limits) { l.Processes = usual.Processes })
	}
	if set.Disk < usual.Disk {
		add("disk_mib", set.Disk>>20, func(l *sandbox.Limits) { l.Disk = usual.Disk })
	}
	if len(each) > 1 {
		each = append(each, all)
	}
	return each
}

// blameLimits returns an error that names the limits without which a failed attempt succeeds, or nil
// if it fails anyway. Only a trial can tell: a CLI that is refused memory or a thread just crashes.
func (l *Local) blameLimits(ctx context.Context, p modelapi.Provider, attempt func(*Local) error) error {
	for _, r := range raises(l.settings.Limits) {
		roomier := *l
		roomier.settings.Limits = r.limits
		if ctx.Err() == nil && attempt(&roomier) == nil {
			return fmt.Errorf("%s cannot run with %s, and can with the default; raise that, or remove it",
				p, strings.Join(r.settings, " and "))
		}
	}
	return nil
}
