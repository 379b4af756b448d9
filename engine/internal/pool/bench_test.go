//go:build linux

package pool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/broker"
	"github.com/minion-appliance/minion/engine/internal/budget"
	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/policy"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/schedule"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/engine/internal/task"
	"github.com/minion-appliance/minion/engine/internal/wire"
	"github.com/minion-appliance/minion/engine/internal/work"
	"github.com/minion-appliance/minion/engine/internal/worker"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/measure"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/store"
)

// workersVariable has this program play workers, so that their cost is apart from the orchestrator's.
const workersVariable = "MINION_BENCHMARK_WORKERS"

func TestMain(m *testing.M) {
	words := strings.Fields(os.Getenv(workersVariable))
	if len(words) == 0 {
		os.Exit(m.Run())
	}
	url, pin, dir := words[0], words[1], words[2]
	for i, token := range words[3:] {
		w := &worker.Worker{
			Config: &config.Worker{URL: url, Pin: pin}, Token: token, Log: quiet, Mirrors: source.NewMirrors(filepath.Join(dir, strconv.Itoa(i)), source.DefaultLimits),
			Preflight: func(context.Context, wire.Terms) (executor.Executor, error) { return instant{}, nil },
		}
		go func() { fmt.Println(w.Run(context.Background(), nil)) }()
	}
	_, _ = io.Copy(io.Discard, os.Stdin) // until the benchmark is over
}

// instant is an executor whose CLI makes five requests, and answers.
type instant struct{ executor.Workspace }

func (i instant) Open(context.Context, *source.Change, bool) (executor.Workspace, error) {
	return i, nil
}

func (instant) Close() error { return nil }

func (instant) Transcript(context.Context, string) (job.Transcript, error) {
	return job.Transcript{}, nil
}

func (instant) Call(ctx context.Context, call executor.Call) (agent.Outcome, error) {
	for range 5 {
		call.Broker.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/v1/responses", strings.NewReader(`{"model":"m","store":false}`)))
		call.Event(agent.Event{Kind: agent.ToolResult, Text: "output"})
	}
	return agent.Outcome{Answer: []byte(`{"answer":"Fine."}`)}, nil
}

type provider struct{}

func (provider) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(`{"usage":{"input_tokens":100,"output_tokens":10}}`))}, nil
}

type oneChange struct{ *source.Change }

func (c oneChange) Borrow(_ context.Context, _ request.Repository, _ string, _ request.Thread, use func(*source.Change) error) error {
	return use(c.Change)
}

// cpu is the time that this process and its finished children, which are Git, have used.
func cpu() (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		_ = syscall.Getrusage(who, &usage) // both are valid
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}

// costPerJob runs jobs through the real scheduler, journal, task, broker and pool. GitHub is left out.
func costPerJob(t testing.TB, workers, jobs int) time.Duration {
	var profiles strings.Builder
	for i := range workers {
		fmt.Fprintf(&profiles, "[[workers]]\nname = \"w%d\"\n", i)
	}
	s := newStage(t, 60, profiles.String())
	words := []string{s.url, s.pin(), t.TempDir()}
	for i := range workers {
		words = append(words, s.token(fmt.Sprint("w", i)))
	}
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "store"))
	expect.NoError(t, err)
	defer db.Close()
	log, err := journal.Load(db, quiet)
	expect.NoError(t, err)
	runner := &work.Runner{
		Journal: log, Sources: oneChange{s.change()}, Policies: policy.NewRegistry("", nil), Transport: provider{}, Log: quiet,
		Ledger: budget.NewLedger(&budget.Terms{}), Transcripts: t.TempDir(),
		GitToken: func(context.Context) (string, error) { return "", nil }, Room: func() error { return nil },
		Account: func(context.Context, job.Role, modelapi.Provider) (work.Account, error) {
			return work.Account{Upstream: broker.Upstream{Provider: modelapi.Codex, BaseURL: "https://provider.test/v1"}}, nil
		},
	}
	record := func(facts ...job.Fact) schedule.Step {
		return func(_ context.Context, j job.Job) (err error) {
			for _, f := range facts {
				err = errors.Join(err, log.Append(j.ID, f))
			}
			return err
		}
	}
	scheduler := &schedule.Scheduler{Journal: log, Places: s.Pool, OnePass: true, Patience: time.Hour, Steps: map[job.Move]schedule.Step{
		job.Acknowledge: record(job.Acknowledged{}), job.Judge: runner.Judge, job.Post: record(job.WriteIssued{}, job.WriteLanded{}),
		job.Work: func(ctx context.Context, j job.Job) error {
			place, name, _, err := s.Take(ctx, j)
			if err != nil {
				return err
			}
			return runner.Run(ctx, j, task.Brief{}, j.Request.Repository, place, name)
		},
	}}
	playing := exec.Command(os.Args[0])
	playing.Env = []string{"PATH=" + os.Getenv("PATH"), workersVariable + "=" + strings.Join(words, " ")}
	playing.Stdout, playing.Stderr = os.Stderr, os.Stderr
	input, err := playing.StdinPipe()
	expect.NoError(t, errors.Join(err, playing.Start()))
	defer func() { expect.NoError(t, errors.Join(input.Close(), playing.Wait())) }()

	began := cpu()
	for i := range jobs {
		_, err := log.Accept(job.Accepted{Spec: job.Spec{
			Request: request.Request{Repository: request.Repository{ID: 1}, Source: request.Source{ID: int64(i)}}, Action: request.Reply,
			Main: job.Model{Provider: modelapi.Codex, Name: "m"}, Limits: job.Limits{Runtime: time.Hour, Inactivity: time.Hour, Tokens: 1 << 20, MaxRounds: 1},
		}})
		if expect.NoError(t, err); i%100 == 99 {
			expect.NoError(t, scheduler.Run(t.Context(), nil))
		}
	}
	cost, used := cpu()-began, map[string]bool{}
	for id := range jobs {
		j, _, err := log.History(job.ID(id + 1))
		expect.NoError(t, err)
		expect.Equal(t, "the job", fmt.Sprint(j.State(), " ", j.Usage().Total()), "published 550")
		used[j.Executor] = true
	}
	expect.Equal(t, "workers that were used", len(used), workers)
	return cost / time.Duration(jobs)
}

func TestJobsSpreadOverAllWorkers(t *testing.T) { costPerJob(t, 3, 100) }

func BenchmarkFiftyWorkers(b *testing.B) {
	measure.Against(b, func() time.Duration { return costPerJob(b, 50, 500) }, func() time.Duration { return costPerJob(b, 1, 500) })
}
