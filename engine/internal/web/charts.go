package web

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/usage"
)

// Charts are drawn in SVG, on a square of 100 that the page stretches.

// A stack is a bar with a part for each kind of token.
type stack struct {
	Label  string
	Tokens [4]int64
	Total  int64
	Known  bool
	Parts  []part
}

type part struct {
	Kind       int
	From, Size float64
}

func (s *stack) add(g usage.Group) {
	if g.Total != nil {
		s.Known, s.Total = true, s.Total+*g.Total
		for kind, n := range []*int64{g.Input, g.CacheRead, g.CacheCreation, g.Output} {
			s.Tokens[kind] += *n
		}
	}
}

// scale lays the stacks out, and returns the largest total.
func scale(stacks []stack) (most int64) {
	for _, s := range stacks {
		most = max(most, s.Total)
	}
	for i, s := range stacks {
		from := 0.0
		for kind, n := range s.Tokens {
			if size := math.Round(1e4*float64(n)/float64(max(most, 1))) / 100; n > 0 {
				stacks[i].Parts, from = append(stacks[i].Parts, part{kind, from, size}), from+size
			}
		}
	}
	return most
}

type ranking struct {
	Name string
	Bars []stack
}

func rank(d usage.Dimension, groups []usage.Group) ranking {
	bars := make([]stack, len(groups))
	for i, g := range groups {
		bars[i].Label = g.Value(d)
		bars[i].add(g)
	}
	slices.SortStableFunc(bars, func(a, b stack) int { return cmp.Compare(b.Total, a.Total) })
	if len(bars) > maxBars {
		rest := stack{Label: fmt.Sprint(len(bars)-maxBars+1, " others")}
		for _, s := range bars[maxBars-1:] {
			rest.Known, rest.Total = rest.Known || s.Known, rest.Total+s.Total
			for kind, n := range s.Tokens {
				rest.Tokens[kind] += n
			}
		}
		bars = append(bars[:maxBars-1], rest)
	}
	scale(bars)
	return ranking{map[usage.Dimension]string{usage.Repo: "repository", usage.User: "requester", usage.Model: "model"}[d], bars}
}

type timeChart struct {
	Unit, First, Last string
	Most              int64
	Columns           []stack
}

// overTime has a column for every day or month, used or not, and at least two weeks.
func overTime(days []usage.Group) (c timeChart) {
	if len(days) == 0 {
		return c
	}
	first, _ := time.Parse(time.DateOnly, days[0].Day)
	last, _ := time.Parse(time.DateOnly, days[len(days)-1].Day)
	layout, months := time.DateOnly, 0
	if c.Unit = "day"; last.Sub(first) > maxDays*24*time.Hour {
		c.Unit, layout, months, first = "month", "2006-01", 1, first.AddDate(0, 0, 1-first.Day())
	} else if padded := last.AddDate(0, 0, -13); padded.Before(first) {
		first = padded
	}
	for t := first; !t.After(last); t = t.AddDate(0, months, 1-months) {
		column := stack{Label: t.Format(layout)}
		column.Known = !strings.HasPrefix(days[0].Day, column.Label) // nothing was used
		for ; len(days) > 0 && strings.HasPrefix(days[0].Day, column.Label); days = days[1:] {
			column.add(days[0])
		}
		if c.Columns = append(c.Columns, column); len(days) == 0 {
			break
		}
	}
	c.First, c.Last, c.Most = c.Columns[0].Label, c.Columns[len(c.Columns)-1].Label, scale(c.Columns)
	return c
}
