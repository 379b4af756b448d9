package web

import (
	"crypto/hmac"
	"crypto/sha256"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/pool"
	"github.com/minion-appliance/minion/engine/internal/service"
	"github.com/minion-appliance/minion/engine/internal/usage"
)

// newMetrics names no repository and no person. Its names are public.
func newMetrics(s *service.Service) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: "minion_" + name, Help: help}, labels)
	}
	gauge := func(name, help string, labels prometheus.Labels, read func() float64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: "minion_" + name, Help: help, ConstLabels: labels}, read)
	}
	accepted := counter("jobs_accepted_total", "Jobs accepted.", "action")
	ended := counter("jobs_ended_total", "Jobs that have reached a final state.", "state", "reason")
	tokens := counter("tokens_total", "Tokens used.", "service", "model", "kind", "coverage")
	cost := counter("estimated_cost_total", "Cost as estimated from the configured prices.", "service", "model", "currency")
	s.Journal.Observe(func(j job.Job, e job.Event) {
		if j.Outcome != nil && j.EndedAt.Equal(e.At) {
			ended.WithLabelValues(string(j.State()), string(j.Outcome.Reason)).Inc()
		}
		switch f := e.Fact.(type) {
		case job.Accepted:
			accepted.WithLabelValues(string(j.Action)).Inc()
		case job.Metered:
			m, u := j.Calls[len(j.Calls)-1].Model, f.Usage
			for kind, n := range map[string]int64{"input": u.Input, "cached_input": u.CacheRead, "cache_creation": u.CacheCreation, "output": u.Output} {
				tokens.WithLabelValues(string(m.Provider), m.Name, kind, usage.Coverage(u)).Add(float64(max(n, 0)))
			}
			if estimate, priced := s.Config.Budget.Cost(m.Name, u); priced {
				cost.WithLabelValues(string(m.Provider), m.Name, s.Config.Budget.Currency).Add(max(estimate, 0))
			}
		}
	})
	for _, state := range []job.State{job.Held, job.Queued, job.Running, job.Publishing} {
		gauge("jobs", "Open jobs.", prometheus.Labels{"state": string(state)}, func() float64 {
			return float64(len(slices.DeleteFunc(s.Journal.Open(), func(j job.Job) bool { return j.State() != state })))
		})
	}
	for _, state := range []string{"idle", "busy", "draining", "quarantined", "offline", "no_token"} {
		gauge("workers", "Remote workers.", prometheus.Labels{"state": state}, func() float64 {
			return float64(len(slices.DeleteFunc(s.Pool.Workers(), func(w pool.Status) bool { return w.State != state })))
		})
	}
	gauge("repositories", "Repositories served.", nil, func() float64 { return float64(len(s.Roster.Config().Repositories)) })
	gauge("budget_used_tokens", "What counts against budget.daily_tokens today.", nil, func() float64 { return float64(s.Ledger.Spent(time.Now()).Tokens) })
	gauge("github_rate_remaining", "Requests left of GitHub's hourly limit; NaN until GitHub has said.", nil, func() float64 {
		if rate := s.Hub.Rate(); rate.Size > 0 {
			return float64(rate.Remaining)
		}
		return math.NaN()
	})
	gauge("last_poll_timestamp_seconds", "When GitHub was last polled with success; 0 until it has been.", nil, func() float64 {
		return float64(max(0, s.Intake.Status().LastPoll.Unix()))
	})
	registry.MustRegister(problemCollector{s})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}

// A problemCollector counts the problems of each kind, from one reading.
type problemCollector struct{ service *service.Service }

var problemsMetric = prometheus.NewDesc("minion_problems", "Reasons why requests are not being served.", []string{"kind"}, nil)

func (problemCollector) Describe(out chan<- *prometheus.Desc) { out <- problemsMetric }

func (c problemCollector) Collect(out chan<- prometheus.Metric) {
	counts := map[service.ProblemKind]float64{}
	for _, p := range c.service.Problems(time.Now()) {
		counts[p.Kind]++
	}
	for _, kind := range service.ProblemKinds {
		out <- prometheus.MustNewConstMetric(problemsMetric, prometheus.GaugeValue, counts[kind], string(kind))
	}
}

// scrape needs the token, or an administrator's session. Loopback is no proof: others may use this host.
func (v *visit) scrape() error {
	switch given, want := sha256.Sum256([]byte(v.r.Header.Get("Authorization"))), sha256.Sum256([]byte("Bearer "+v.metricsToken)); {
	case v.session != nil && v.session.IsAdministrator():
	case v.metricsToken != "" && hmac.Equal(given[:], want[:]):
	case v.canResume():
		return v.resumeSession()
	default:
		return refuse(http.StatusForbidden, "The metrics need a bearer token: the one in admin.metrics_token_file.")
	}
	v.metrics.ServeHTTP(v.w, v.r)
	return nil
}
