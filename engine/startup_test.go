//go:build linux

package engine

import (
	"bytes"
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/vfs"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/service"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal"
	"github.com/minion-appliance/minion/internal/store"
	"github.com/minion-appliance/minion/internal/tools"
)

// finishedJobs returns the backup of a store with that many published reviews.
func finishedJobs(b *testing.B, count int) *bytes.Buffer {
	b.Helper()
	s, err := store.OpenOn(vfs.NewMem(), "/store")
	expect.NoError(b, err)
	defer s.Close()
	jobs, err := journal.Load(s, slog.New(slog.DiscardHandler))
	expect.NoError(b, err)
	for i := range count {
		text := strings.Repeat(rand.Text(), 40)
		j, err := jobs.Accept(job.Accepted{Spec: job.Spec{
			Request: request.Request{Command: "review", Source: request.Source{ID: int64(i)}, Notes: text}, Limits: job.Limits{Runtime: time.Hour},
		}})
		for _, fact := range []job.Fact{
			job.Acknowledged{}, job.Started{}, job.CallOpened{}, job.Metered{Usage: modelapi.Usage{Input: 1000}}, job.CallClosed{},
			job.ResultSaved{Result: job.Result{Text: text}}, job.Judged{}, job.WriteIssued{}, job.WriteLanded{},
		} {
			err = errors.Join(err, jobs.Append(j.ID, fact))
		}
		expect.NoError(b, err)
	}
	var backup bytes.Buffer
	expect.NoError(b, s.Backup(&backup))
	return &backup
}

// BenchmarkStartUp times a whole pass with nothing to do, the CLI's preflight
// included, and apart from that the reading of the store.
func BenchmarkStartUp(b *testing.B) {
	cli, err := tools.Install(b.Context(), modelapi.Codex, func() {})
	expect.NoError(b, err)
	var engines []*Engine
	for _, count := range []int{0, 100_000} {
		r, err := rehearsal.Start(b.Context(), rehearsal.Options{Dir: b.TempDir(), Provider: modelapi.Codex, Commands: map[modelapi.Provider]string{modelapi.Codex: cli.Path}})
		expect.NoError(b, err)
		defer r.Close()
		e, err := Load(r.Config, slog.New(slog.DiscardHandler))
		expect.NoError(b, err)
		restored, err := e.Restore(b.Context(), finishedJobs(b, count))
		expect.NoError(b, errors.Join(err, e.Once(b.Context(), nil)))
		expect.Equal(b, "jobs", restored.Jobs, count)
		engines = append(engines, e)
	}
	var whole, stored [2]time.Duration
	for b.Loop() {
		for i, e := range engines {
			began := time.Now()
			expect.NoError(b, e.Once(b.Context(), nil))
			whole[i], began = whole[i]+time.Since(began), time.Now()
			db, err := store.Open(b.Context(), e.config.StoreDir())
			expect.NoError(b, err)
			_, err = service.Load(db, e.config, e.log)
			stored[i] += time.Since(began)
			expect.NoError(b, errors.Join(err, db.Close()))
		}
	}
	b.ReportMetric(0, "ns/op")
	for unit, total := range map[string]time.Duration{"ms/empty": whole[0], "ms/100k-jobs": whole[1], "ms/store-empty": stored[0], "ms/store-100k-jobs": stored[1]} {
		b.ReportMetric(total.Seconds()*1000/float64(b.N), unit)
	}
	b.ReportMetric(float64(whole[1])/float64(whole[0]), "ratio")
}
