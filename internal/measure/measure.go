// Package measure holds what the benchmarks share.
package measure

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
)

// Time is how long f takes.
func Time(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

// Against runs a figure and its baseline by turns, so that both meet the same
// load, and reports their medians and the ratio. A first turn warms them up.
func Against(b *testing.B, figure, baseline func() time.Duration) (ours, theirs time.Duration) {
	b.Helper()
	figure()
	baseline()
	var figures, baselines []time.Duration
	for b.Loop() {
		figures, baselines = append(figures, figure()), append(baselines, baseline())
	}
	ours, theirs = median(figures), median(baselines)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours.Seconds()*1000, "ms")
	b.ReportMetric(theirs.Seconds()*1000, "baseline-ms")
	b.ReportMetric(float64(ours)/float64(theirs), "ratio")
	return ours, theirs
}

func median(of []time.Duration) time.Duration { return slices.Sorted(slices.Values(of))[len(of)/2] }

// MiB returns a line of a Linux process's status, such as VmRSS. process is its ID, or "self".
func MiB(b *testing.B, process, line string) (size float64) {
	b.Helper()
	status, err := os.ReadFile("/proc/" + process + "/status")
	expect.NoError(b, err)
	_, rest, _ := strings.Cut(string(status), line+":")
	_, err = fmt.Sscan(rest, &size)
	expect.NoError(b, err)
	return size / 1024
}

// PeakMiB is the most that this process has had resident while f ran.
func PeakMiB(b *testing.B, f func()) float64 {
	b.Helper()
	debug.FreeOSMemory()
	expect.NoError(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)) // Linux forgets the peak so far
	f()
	return MiB(b, "self", "VmHWM")
}
