package engine

import (
	"log/slog"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// notifyReady tells systemd, if it has asked, that the start is over. Until
// stop is called it then feeds systemd's watchdog, each time that probe returns.
func notifyReady(log *slog.Logger, drain <-chan struct{}, probe func()) (stop func()) {
	tell := func(state string) {
		if _, err := daemon.SdNotify(false, state); err != nil {
			log.Warn("cannot notify systemd", "cause", err)
		}
	}
	tell(daemon.SdNotifyReady)
	var feed <-chan time.Time
	if limit, _ := daemon.SdWatchdogEnabled(false); limit > 0 { // what cannot be read asks for nothing
		feed = time.Tick(limit / 4)
	}
	stopped := make(chan struct{})
	go func() {
		for {
			select {
			case <-stopped:
				return
			case <-drain:
				drain = nil
				tell("STATUS=Finishing the running jobs")
			case <-feed:
				probe()
				tell(daemon.SdNotifyWatchdog)
			}
		}
	}()
	return func() { close(stopped) }
}
