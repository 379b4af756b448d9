package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/budget"
)

// meteredBudgets are the keys that only the broker can enforce.
var meteredBudgets = []string{
	"budget.job_tokens", "budget.job_cost", "budget.job_turns", "budget.requester_daily_tokens", "budget.requester_daily_cost",
	"budget.repository_daily_tokens", "budget.repository_daily_cost", "budget.daily_tokens", "budget.daily_cost",
}

func (l *loader) isZero(key string) bool {
	section, _ := l.doc.tree["budget"].(table)
	return fmt.Sprint(section[strings.TrimPrefix(key, "budget.")]) == "0"
}

var currencyPattern = regexp.MustCompile(`^[A-Za-z]{1,12}$`)

func (l *loader) budget(f fileBudget, prices []filePrice) budget.Terms {
	amount := func(key string, tokens, fallback, least int64, cost float64) budget.Amount {
		if cost > 0 && len(prices) == 0 {
			l.fail(key+"_cost", "needs the models' prices; list them under [[prices]]")
		}
		return budget.Amount{Tokens: l.number(key+"_tokens", tokens, fallback, least, NoBudget), Cost: l.money(key+"_cost", cost)}
	}
	t := budget.Terms{
		Prices:              budget.Prices{Currency: cmp.Or(f.Currency, "USD"), Models: l.prices(prices)},
		Job:                 amount("budget.job", f.JobTokens, 5_000_000, 1, f.JobCost),
		Requester:           amount("budget.requester_daily", f.RequesterTokens, 50_000_000, 0, f.RequesterCost),
		Repository:          amount("budget.repository_daily", f.RepositoryTokens, 100_000_000, 0, f.RepositoryCost),
		Total:               amount("budget.daily", f.DailyTokens, 200_000_000, 0, f.DailyCost),
		JobTurns:            int(l.number("budget.job_turns", f.JobTurns, 1000, 0, 1_000_000)),
		RequesterHourlyJobs: int(l.number("budget.requester_hourly_jobs", f.RequesterHourlyJobs, 100, 0, 1_000_000)),
	}
	if !currencyPattern.MatchString(t.Currency) {
		l.fail("budget.currency", `must be a code such as "EUR"`)
	}
	return t
}

func (l *loader) money(key string, value float64) float64 {
	if value < 0 || value > 1e12 || math.IsNaN(value) {
		l.fail(key, "must be from 0 to 1e12")
	}
	return value
}

func (l *loader) prices(written []filePrice) (all []budget.Price) {
	for i, f := range written {
		key := element("prices", i)
		if f.Model == "" || slices.ContainsFunc(all, func(p budget.Price) bool { return p.Model == f.Model }) {
			l.fail(key+".model", "must be a model's ID, listed once; `minion usage --group-by model` shows those that were used")
		}
		for _, name := range []string{".input", ".output"} {
			if !l.written[key+name] {
				l.fail(key+name, "is missing; give the price of a million tokens")
			}
		}
		// A price that is left out must not make tokens cheaper than they are.
		price := func(name string, value, fallback float64) float64 {
			if l.written[key+name] {
				return l.money(key+name, value)
			}
			return fallback
		}
		factor := func(name string, value, fallback float64) float64 {
			if !l.written[key+name] {
				return fallback
			}
			if value < 1 || value > 100 || math.IsNaN(value) {
				l.fail(key+name, "must be from 1 to 100")
			}
			return value
		}
		all = append(all, budget.Price{
			Model:            l.modelName(key+".model", f.Model),
			Input:            price(".input", f.Input, 0),
			Output:           price(".output", f.Output, 0),
			CacheRead:        price(".cached_input", f.CachedInput, f.Input),
			CacheCreation:    price(".cache_creation", f.CacheCreation, 1.25*f.Input),
			LongInputFactor:  factor(".long_context_input_factor", f.LongInputFactor, 2),
			LongOutputFactor: factor(".long_context_output_factor", f.LongOutputFactor, 1.5),
		})
	}
	return all
}

func (s sheet) budget() {
	b, below := s.Budget, s.below("budget")
	amount := func(key string, a budget.Amount) {
		if a.Tokens == NoBudget {
			put(below, key+"_tokens", json.RawMessage("null"))
		} else {
			put(below, key+"_tokens", a.Tokens)
		}
		put(below, key+"_cost", a.Cost)
	}
	amount("job", b.Job)
	put(below, "job_turns", b.JobTurns)
	put(below, "requester_hourly_jobs", b.RequesterHourlyJobs)
	amount("requester_daily", b.Requester)
	amount("repository_daily", b.Repository)
	amount("daily", b.Total)
	put(below, "currency", b.Currency)
	for i, p := range b.Models {
		s := s.below(element("prices", i))
		put(s, "model", p.Model)
		put(s, "input", p.Input)
		put(s, "cached_input", p.CacheRead)
		put(s, "cache_creation", p.CacheCreation)
		put(s, "output", p.Output)
		put(s, "long_context_input_factor", p.LongInputFactor)
		put(s, "long_context_output_factor", p.LongOutputFactor)
	}
}
