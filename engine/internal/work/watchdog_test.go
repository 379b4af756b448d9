package work

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
)

func TestWaitingOutAnOutageIsNoInactivity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var expired atomic.Bool
		idle := newWatchdog(time.Minute, func() { expired.Store(true) })
		idle.allow(time.Hour)
		idle.progress() // of another request
		time.Sleep(time.Hour + 59*time.Second)
		expect.Equal(t, "expired within the limit", expired.Load(), false)
		time.Sleep(2 * time.Second)
		expect.Equal(t, "expired after it", expired.Load(), true)
	})
}
