package usage

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/budget"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/store"
)

// Calls visits usage rows as [journal.Journal.Calls] does.
type Calls func(from, to time.Time, visit func(*store.UsageRow) error) error

// Run answers a query in one pass. It holds the groups and eight bytes for each job, and no row.
func Run(calls Calls, q Query, prices budget.Prices) (Report, error) {
	p, err := q.plan()
	if err != nil {
		return Report{}, err
	}
	t := tally{plan: p, prices: &prices, index: map[string]int32{}, further: map[membership]bool{}}
	if err := calls(p.from, p.to, t.add); err != nil {
		return Report{}, err
	}
	r := Report{Filters: q, GroupBy: p.by, Currency: prices.Currency, Groups: t.groups, Totals: t.total.figures()}
	for i := range r.Groups {
		r.Groups[i].Figures = t.sums[i].figures()
	}
	if r.Groups == nil {
		r.Groups = []Group{}
	}
	r.sort()
	return r, nil
}

// A sum is Figures while they are added up.
type sum struct {
	jobs, published, failed               int
	calls, reported, incomplete, unpriced int
	used                                  modelapi.Usage
	cost                                  float64
}

func (s *sum) addCall(used modelapi.Usage, cost float64, priced bool) {
	s.used, s.cost, s.calls = s.used.Plus(used), s.cost+cost, s.calls+1
	s.reported, s.incomplete, s.unpriced = s.reported+one(used.Reported), s.incomplete+one(used.Incomplete), s.unpriced+one(!priced)
}

func (s *sum) addJob(flags int64) {
	s.jobs, s.published, s.failed = s.jobs+1, s.published+one(flags&store.UsagePublished != 0), s.failed+one(flags&store.UsageFailed != 0)
}

func one(counts bool) int {
	if counts {
		return 1
	}
	return 0
}

func (s *sum) figures() Figures {
	return Figures{
		Jobs: s.jobs, Published: s.published, Failed: s.failed, Open: s.jobs - s.published - s.failed,
		Calls: s.calls, Reported: s.reported, Incomplete: s.incomplete, Unpriced: s.unpriced,
		Spending: spending(s.used, s.cost, s.unpriced < s.calls || s.calls == 0),
	}
}

// Coverage says how certain a count is.
func Coverage(u modelapi.Usage) string {
	switch {
	case u.Incomplete:
		return "incomplete"
	case u.Reported:
		return "cli_reported"
	}
	return "measured"
}

func spending(u modelapi.Usage, cost float64, priced bool) Spending {
	s := Spending{Coverage: Coverage(u)}
	if u.Incomplete && u.Total() == 0 { // it was not free for that
		return s
	}
	s.Input, s.CacheRead, s.CacheCreation, s.Output, s.Total = &u.Input, &u.CacheRead, &u.CacheCreation, &u.Output, new(u.Total())
	if priced {
		s.Cost = new(math.Round(cost*1e9) / 1e9)
	}
	return s
}

// Of adds up calls of one job.
func Of(calls []job.Call, prices budget.Prices) Figures {
	var total sum
	for _, call := range calls {
		call.Usage.Incomplete = call.Usage.Incomplete || call.ClosedAt.IsZero()
		cost, priced := prices.Cost(call.Model.Name, call.Usage)
		total.addCall(call.Usage, cost, priced)
	}
	return total.figures()
}

type tally struct {
	plan
	prices *budget.Prices

	// A job's calls mostly follow one another, and are mostly in one group.
	key, lastKey []byte
	last         int32
	index        map[string]int32 // into groups and sums, by key
	groups       []Group
	sums         []sum
	total        sum

	// Nearly every job is in one group or two. Those are kept by its ID, counted from 1.
	first   [][2]int32
	further map[membership]bool
}

type membership struct {
	job   uint64
	group int32
}

// maxJobs keeps a damaged row from asking for all the memory there is.
const maxJobs = 1 << 28

func (t *tally) add(row *store.UsageRow) error {
	if !t.chooses(row) {
		return nil
	} else if row.Job >= maxJobs {
		return fmt.Errorf("a usage row names job %d; run `minion store verify`", row.Job)
	}
	at, used := t.groupOf(row), journal.Used(row)
	cost, priced := t.prices.Cost(row.Model, used)
	t.sums[at].addCall(used, cost, priced)
	t.total.addCall(used, cost, priced)
	if t.by[0] == Job {
		t.groups[at].Records = append(t.groups[at].Records, Record{row.Call, row.Started, row.Provider, row.Model, row.Role, spending(used, cost, priced)})
	}
	if missing := int(row.Job) + 1 - len(t.first); missing > 0 {
		t.first = append(t.first, make([][2]int32, missing)...)
	}
	switch first := &t.first[row.Job]; {
	case first[0] == at+1, first[1] == at+1:
		return nil
	case first[0] == 0:
		first[0] = at + 1
		t.total.addJob(row.Flags)
	case first[1] == 0:
		first[1] = at + 1
	case t.further[membership{row.Job, at}]:
		return nil
	default:
		t.further[membership{row.Job, at}] = true
	}
	t.sums[at].addJob(row.Flags)
	return nil
}

// groupOf finds a row's group without allocating, unless that is new.
func (t *tally) groupOf(row *store.UsageRow) int32 {
	t.key, t.lastKey = t.lastKey[:0], t.key
	for _, d := range t.by {
		if text, number := valueOf(row, d); text != "" {
			t.key = append(append(t.key, text...), 0)
		} else {
			t.key = binary.AppendVarint(append(t.key, 0), number)
		}
	}
	if bytes.Equal(t.key, t.lastKey) {
		return t.last
	}
	at, known := t.index[string(t.key)]
	if !known {
		at = int32(len(t.groups))
		t.index[string(t.key)], t.groups, t.sums = at, append(t.groups, t.newGroup(row)), append(t.sums, sum{})
	}
	t.last = at
	return at
}

func valueOf(row *store.UsageRow, d Dimension) (string, int64) {
	switch d {
	case Repo:
		return row.Repository, 0
	case User:
		return row.Requester, 0
	case Service:
		return row.Provider, 0
	case Model:
		return row.Model, 0
	case Role:
		return row.Role, 0
	case Action:
		return row.Action, 0
	case Command:
		return row.Command, 0
	case RepositoryID:
		return "", row.RepositoryID
	case RequesterID:
		return "", row.RequesterID
	case Day:
		return "", row.Started.Unix() / (24 * 60 * 60)
	case Month:
		year, month, _ := row.Started.Date()
		return "", int64(year*12 + int(month))
	}
	return "", int64(row.Job)
}

func (t *tally) newGroup(row *store.UsageRow) (g Group) {
	for _, d := range t.by {
		switch text, number := valueOf(row, d); d {
		case RepositoryID:
			g.RepositoryID = number
		case RequesterID:
			g.RequesterID = number
		case Job:
			g.Job = strconv.FormatInt(number, 10)
		case Day:
			g.Day = row.Started.Format(time.DateOnly)
		case Month:
			g.Month = row.Started.Format("2006-01")
		default:
			*g.text(d) = strings.Clone(text)
		}
	}
	return g
}
