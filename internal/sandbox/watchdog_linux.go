package sandbox

import (
	"bytes"
	"context"
	"os"
	"time"
)

// A load is what a jail uses at one moment.
type load struct {
	memory    int64
	processes int
}

func (l load) exceeds(limits Limits) error {
	switch {
	case l.memory > limits.Memory:
		return ErrMemory
	case l.processes >= limits.Processes:
		// The kernel holds a jail at this number, and one that stands there
		// can start nothing more.
		return ErrProcesses
	}
	return nil
}

// measure adds up a jail's processes.
func measure(initPID int) (total load) {
	for _, process := range numberedEntries(jailRoot(initPID) + "/proc") {
		status := liveStatus(process)
		total.memory += (statusField(status, "RssAnon") + statusField(status, "RssShmem") + statusField(status, "VmSwap")) << 10
		total.processes += int(statusField(status, "Threads"))
	}
	return total
}

// liveStatus reads the status of a process from a thread that still has its
// memory. The first thread can exit alone, and its status then shows none.
func liveStatus(process string) []byte {
	hasMemory := func(status []byte) bool { return bytes.Contains(status, []byte("\nRssAnon:")) }
	first, _ := os.ReadFile(process + "/status")
	if hasMemory(first) {
		return first
	}
	threads, _ := os.ReadDir(process + "/task")
	for _, thread := range threads {
		if status, _ := os.ReadFile(process + "/task/" + thread.Name() + "/status"); hasMemory(status) {
			return status
		}
	}
	return first
}

// poll calls check until ctx is done, and sends its first error to broken. It waits at least
// interval between calls, and longer if they would take over a tenth of a processor.
func poll(ctx context.Context, interval time.Duration, broken chan<- error, check func() error) {
	for pause := interval; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		began := time.Now()
		if err := check(); err != nil {
			broken <- err
			return
		}
		pause = max(interval, 10*time.Since(began))
	}
}
