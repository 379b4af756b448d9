package usage

import (
	"encoding/csv"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble"

	"github.com/minion-appliance/minion/engine/internal/budget"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/measure"
	"github.com/minion-appliance/minion/internal/store"
)

var (
	epoch  = time.Date(2026, 10, 31, 23, 0, 0, 0, time.UTC)
	prices = budget.Prices{Currency: "EUR", Models: []budget.Price{{Model: "large", Input: 2, CacheRead: 1, CacheCreation: 4, Output: 8}}}
)

func from(rows ...store.UsageRow) Calls {
	return func(_, _ time.Time, visit func(*store.UsageRow) error) (err error) {
		for _, row := range rows {
			err = errors.Join(err, visit(&row))
		}
		return err
	}
}

func TestGroupsAddUpAndAJobCountsOnce(t *testing.T) {
	row := func(job uint64, hours int, model string, flags int64) store.UsageRow {
		return store.UsageRow{Job: job, Started: epoch.Add(time.Duration(hours) * time.Hour), Model: model, Flags: flags, Input: 1e6, CacheRead: 1e6, CacheCreation: 1e6, Output: 1e6}
	}
	r, err := Run(from(row(1, 0, "large", store.UsagePublished), row(1, 2, "large", store.UsagePublished), row(1, 2, "small", store.UsagePublished),
		row(1, 3, "small", store.UsagePublished), row(2, 3, "large", store.UsageFailed|store.UsageReported)), Query{GroupBy: " Month, model"}, prices)
	expect.NoError(t, err)
	var got []string
	for _, g := range append(r.Groups, Group{Figures: r.Totals}) {
		got = append(got, fmt.Sprint(g.Month, " ", g.Model, " ", g.Jobs, g.Failed, g.Calls, *g.Total, " ", g.Estimate("EUR"), " ", g.Label()))
	}
	expect.Equal(t, "rows", got, []string{
		"2026-10 large 1 0 1 4000000 15.00 EUR measured", "2026-11 large 2 1 2 8000000 30.00 EUR 1 of 2 CLI-reported",
		"2026-11 small 1 0 2 8000000 unknown measured", "  2 1 5 20000000 45.00 EUR + 2 unpriced 1 of 5 CLI-reported",
	})
}

func TestHostileNamesStayText(t *testing.T) {
	r, err := Run(from(store.UsageRow{Job: 1, Model: "=cmd|' /C calc'!A0", Command: "a\x1b[2J\n\"b\",c"}), Query{GroupBy: "model,command"}, prices)
	expect.NoError(t, err)
	var table, sheet strings.Builder
	expect.NoError(t, errors.Join(r.WriteTable(&table), r.WriteCSV(&sheet)))
	expect.Lacks(t, table.String()+sheet.String(), "\x1b")
	rows, err := csv.NewReader(strings.NewReader(sheet.String())).ReadAll()
	expect.NoError(t, err)
	expect.Equal(t, "rows, lines and first cell", []any{len(rows), strings.Count(table.String(), "\n"), rows[1][0]}, []any{2, 3, "'=cmd|' /C calc'!A0"})
}

func TestBadQueriesAreNamed(t *testing.T) {
	for want, q := range map[string]Query{
		"repository-id": {RepositoryID: "acme"}, "earlier": {From: "2026-10-02", To: "2026-10-02"}, "codex or claude": {Service: "gemini"}, "none alone": {GroupBy: "none,repo"},
	} {
		expect.Error(t, q.Check(), want)
	}
}

// millionCalls writes two calls for each job, over a year, 200 repositories and 1,000 people.
func millionCalls(b *testing.B) (dir string) {
	b.Helper()
	dir = filepath.Join(b.TempDir(), "store")
	s, err := store.Open(b.Context(), dir)
	expect.NoError(b, err)
	random := rand.New(rand.NewPCG(1, 2))
	var rows []store.UsageRow
	for id := range uint64(500_000) {
		person := random.Int64N(1000)
		repository, action := (person+random.Int64N(4))%200, []string{"review", "fix", "comment"}[random.IntN(3)]
		for call, model := range []string{"large", "small"} {
			rows = append(rows, store.UsageRow{
				Started: epoch.Add(time.Duration(id) * time.Minute), Job: id + 1, Call: call + 1, RepositoryID: repository + 1, RequesterID: person + 1,
				Repository: fmt.Sprint("acme/widgets-", repository), Requester: fmt.Sprint("writer-", person), Command: action, Action: action,
				Provider: "codex", Model: model, Role: []string{"main", "critic"}[call], Flags: store.UsagePublished,
				Input: random.Int64N(1e5), CacheRead: random.Int64N(1e6), Output: random.Int64N(1e4),
			})
		}
		if len(rows) == 10_000 {
			expect.NoError(b, s.Append(store.Entry{Job: id, Usage: rows}))
			rows = rows[:0]
		}
	}
	expect.NoError(b, s.Close())
	return dir
}

type quiet struct{ pebble.Logger }

func (quiet) Infof(string, ...any) {}

// bareScan reads each key and value of the usage rows, with Pebble alone.
func bareScan(b *testing.B, dir string) time.Duration {
	b.Helper()
	db, err := pebble.Open(dir, &pebble.Options{ReadOnly: true, Logger: quiet{pebble.DefaultLogger}})
	expect.NoError(b, err)
	defer db.Close()
	began, rows := time.Now(), 0
	it, err := db.NewIter(&pebble.IterOptions{LowerBound: []byte("u"), UpperBound: []byte("v")})
	expect.NoError(b, err)
	for it.First(); it.Valid(); it.Next() {
		rows += min(1, len(it.Key())*len(it.Value()))
	}
	expect.NoError(b, it.Close())
	expect.Equal(b, "rows", rows, 1e6)
	return time.Since(began)
}

// BenchmarkMillionCalls makes the default report, by repository, requester and action.
func BenchmarkMillionCalls(b *testing.B) {
	dir := millionCalls(b)
	report := func() time.Duration {
		s, err := store.Open(b.Context(), dir)
		expect.NoError(b, err)
		defer s.Close()
		jobs, err := journal.Load(s, slog.New(slog.DiscardHandler))
		expect.NoError(b, err)
		return measure.Time(func() {
			r, err := Run(jobs.Calls, Query{}, prices)
			expect.NoError(b, err)
			expect.Equal(b, "calls and groups", []int{r.Totals.Calls, len(r.Groups)}, []int{1e6, 12_000})
		})
	}
	b.ReportMetric(measure.PeakMiB(b, func() { measure.Against(b, report, func() time.Duration { return bareScan(b, dir) }) }), "peak-MiB")
}
