package intake

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/minion-appliance/minion/engine/internal/forge"
)

// Reading that finds no request is rationed, since anyone can cause it. A
// repository is quiet until it has wasted a few requests. From then on it draws
// on a ration that all such share, so that quiet ones are still read at once.

func perHour(requests float64, burst int) *rate.Limiter {
	return rate.NewLimiter(rate.Limit(requests/3600), burst)
}

func newQuiet() *rate.Limiter { return perHour(24, 12) }

// rations are the shared ones, for each kind of reading.
type rations struct{ news, sweeps, chores *rate.Limiter }

func newRations() rations { return rations{perHour(1500, 300), perHour(2000, 300), perHour(600, 100)} }

// paidOff is when a ration is no longer overdrawn, or zero if it is not.
func paidOff(ration *rate.Limiter) time.Time {
	now := time.Now()
	if debt := -ration.TokensAt(now); debt > 0 {
		return now.Add(time.Duration(debt/float64(ration.Limit())*float64(time.Second)) + time.Millisecond)
	}
	return time.Time{}
}

func (r *repository) isQuiet() bool { return r.quiet.Tokens() >= 1 }

// ration is the one that a repository's next reading draws on.
func (r *repository) ration(shared *rate.Limiter) *rate.Limiter {
	if r.isQuiet() {
		return r.quiet
	}
	return shared
}

// rationed has an errand wait for its ration, and pay out of that unless it finds a request.
func (r *repository) rationed(shared *rate.Limiter, e errand) errand {
	if e.run == nil {
		return e
	}
	ration := r.ration(shared)
	return errand{later(e.due, paidOff(ration)), func(ctx context.Context) error {
		spent, before := 0, r.admitted
		err := e.run(forge.Counting(ctx, &spent))
		if r.admitted == before {
			ration.ReserveN(time.Now(), min(spent, ration.Burst()))
		}
		return err
	}}
}
