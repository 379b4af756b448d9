//go:build linux

package tests

import (
	"slices"
	"strconv"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

func TestFieldTenQueuedReviewsSurviveAnOutage(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		const reviews = 10
		w := newWorldWith(t, p)
		for range reviews {
			w.ask()
		}
		for _, fault := range []model.Fault{{Status: 500}, {Status: 503}, {Status: 402}, {Status: 404}, {InStream: true}} {
			before := len(w.modelRequests())
			w.play(model.Script{Faults: []model.Fault{fault}})
			w.once()
			w.expectJobs(slices.Repeat([]string{"queued"}, reviews)...)
			expect.Equal(t, "the provider was asked", len(w.modelRequests()) > before, true)
		}

		w.play(model.Script{})
		w.once()

		w.expectJobs(slices.Repeat([]string{"published"}, reviews)...)
		expect.Equal(t, "reviews", len(w.posts(hub.Review)), reviews)
		expect.Equal(t, "failure replies", len(w.posts(hub.Comment)), 0)
		for id := 1; id <= reviews; id++ {
			expect.Equal(t, "a job's usage", w.job(strconv.Itoa(id)).Usage, model.Usage)
		}
	})
}

func TestFieldOutageDuringACallIsWaitedOut(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		w.play(model.Script{Run: []string{"true", "true"}, Faults: []model.Fault{
			{Request: 2, Error: "no_credit"}, {Request: 3, Drop: true},
			{Request: 5, Status: 429}, {Request: 6, InStream: true}, {Request: 7, Status: 429, RetryAfter: 1},
		}})
		w.ask()
		w.once()
		w.expectJobs("published")
		expect.Equal(t, "usage", w.job("1").Usage, model.Usage.Plus(model.Usage).Plus(model.Usage))
		expect.Contains(t, w.run("jobs", "tail", "1").stdout.String(), "is sent again in")
	})
}

func TestFieldOverloadAfterOutputIsRetried(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		w.play(model.Script{Faults: []model.Fault{{Request: 1, InStream: true, AfterOutput: true}}})
		w.ask()
		w.once()
		w.expectJobs("published")
		expect.Equal(t, "the broken response is estimated", w.job("1").Usage.Incomplete, true)
	})
}

func TestFieldRequestsOwnFaultEndsOnlyItsJob(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		for _, name := range []string{"context_overflow", "refusal"} {
			w.play(model.Script{Faults: []model.Fault{{Error: name, InStream: p == modelapi.Codex}}})
			w.ask()
			w.once()
		}
		w.expectJobs("failed/call_failed", "failed/model_refused")
		expect.Equal(t, "usage of the overflow", w.job("1").Usage, modelapi.Usage{})
		expect.Lacks(t, w.run("jobs", "tail", "2").stdout.String(), "may use only")
	})
}
