package usage

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Report answers a [Query]. Its JSON is public.
type Report struct {
	Filters  Query       `json:"filters"`
	GroupBy  []Dimension `json:"group_by"`
	Currency string      `json:"currency"`
	Groups   []Group     `json:"groups"`
	// Totals counts each job once, though it may be in several groups.
	Totals Figures `json:"totals"`
}

// A Group is the calls that agree in the report's dimensions. Only those are set.
type Group struct {
	Job          string `json:"job,omitempty"`
	Repo         string `json:"repo,omitempty"`
	RepositoryID int64  `json:"repository_id,omitempty"`
	User         string `json:"user,omitempty"`
	RequesterID  int64  `json:"requester_id,omitempty"`
	Service      string `json:"service,omitempty"`
	Model        string `json:"model,omitempty"`
	Role         string `json:"role,omitempty"`
	Action       string `json:"action,omitempty"`
	Command      string `json:"command,omitempty"`
	Day          string `json:"day,omitempty"`
	Month        string `json:"month,omitempty"`
	Figures
	// Records are a job's calls, in a report that is grouped by none.
	Records []Record `json:"records,omitempty"`
}

// A Record is one call.
type Record struct {
	Call      int       `json:"call"` // from 1
	StartedAt time.Time `json:"started_at"`
	Service   string    `json:"service"`
	Model     string    `json:"model"`
	Role      string    `json:"role"`
	Spending
}

// Figures are the sums of some calls.
type Figures struct {
	Jobs       int `json:"jobs"`
	Published  int `json:"published_jobs"`
	Failed     int `json:"failed_jobs"` // ended in any other way
	Open       int `json:"open_jobs"`
	Calls      int `json:"calls"`
	Reported   int `json:"cli_reported_calls"`
	Incomplete int `json:"incomplete_calls"`
	Unpriced   int `json:"unpriced_calls"`
	Spending
}

// Spending is tokens and their cost. What is unknown is nil.
type Spending struct {
	Input         *int64 `json:"input_tokens"`
	CacheRead     *int64 `json:"cached_input_tokens"`
	CacheCreation *int64 `json:"cache_creation_input_tokens"`
	Output        *int64 `json:"output_tokens"`
	Total         *int64 `json:"total_tokens"`
	// Cost leaves out the calls whose model has no price.
	Cost *float64 `json:"estimated_cost"`
	// Coverage is measured, cli_reported or incomplete: the least certain of the calls.
	Coverage string `json:"coverage"`
}

// Value is the group's in one dimension.
func (g Group) Value(d Dimension) string {
	switch d {
	case RepositoryID:
		return strconv.FormatInt(g.RepositoryID, 10)
	case RequesterID:
		return strconv.FormatInt(g.RequesterID, 10)
	}
	return *g.text(d)
}

func (g *Group) text(d Dimension) *string {
	switch d {
	case Job:
		return &g.Job
	case Repo:
		return &g.Repo
	case User:
		return &g.User
	case Service:
		return &g.Service
	case Model:
		return &g.Model
	case Role:
		return &g.Role
	case Action:
		return &g.Action
	case Command:
		return &g.Command
	case Day:
		return &g.Day
	}
	return &g.Month
}

// sort leaves jobs in the order in which they began.
func (r *Report) sort() {
	if r.GroupBy[0] == Job {
		slices.SortStableFunc(r.Groups, func(a, b Group) int { return a.Records[0].StartedAt.Compare(b.Records[0].StartedAt) })
		return
	}
	slices.SortFunc(r.Groups, func(a, b Group) (order int) {
		for _, d := range r.GroupBy {
			switch d {
			case RepositoryID:
				order = cmp.Compare(a.RepositoryID, b.RepositoryID)
			case RequesterID:
				order = cmp.Compare(a.RequesterID, b.RequesterID)
			default:
				order = strings.Compare(*a.text(d), *b.text(d))
			}
			if order != 0 {
				break
			}
		}
		return order
	})
}
