// Package usage adds up the journal's calls into reports.
package usage

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/minion-appliance/minion/internal/store"
)

// A Query chooses calls and says how to group them, in the words that a person
// types. Whatever is empty chooses all. Its JSON is public.
type Query struct {
	Repo         string `json:"repo,omitempty"`
	RepositoryID string `json:"repository_id,omitempty"`
	User         string `json:"user,omitempty"`
	RequesterID  string `json:"requester_id,omitempty"`
	Service      string `json:"service,omitempty"`
	Model        string `json:"model,omitempty"`
	// From is inclusive and To is not. Each is a date, in UTC, or a time of RFC 3339.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// GroupBy lists dimensions, with commas. It is "none" for a row for each job.
	GroupBy string `json:"group_by,omitempty"`
}

// A Dimension is something that calls can be grouped by.
type Dimension string

// The dimensions.
const (
	Repo         Dimension = "repo"
	RepositoryID Dimension = "repository_id"
	User         Dimension = "user"
	RequesterID  Dimension = "requester_id"
	Service      Dimension = "service"
	Model        Dimension = "model"
	Role         Dimension = "role"
	Action       Dimension = "action"
	Command      Dimension = "command"
	Day          Dimension = "day"
	Month        Dimension = "month"
	// Job stands first in a report that is grouped by none.
	Job Dimension = "job"
)

var (
	dimensions = []Dimension{Repo, RepositoryID, User, RequesterID, Service, Model, Role, Action, Command, Day, Month}
	eachJob    = []Dimension{Job, Repo, RepositoryID, User, RequesterID, Action, Command}
)

// A plan is a query that has been checked.
type plan struct {
	repo, user, service, model string
	repositoryID, requesterID  int64
	from, to                   time.Time
	by                         []Dimension
}

// Check says what is wrong with a query.
func (q Query) Check() error {
	_, err := q.plan()
	return err
}

func (q Query) plan() (p plan, _ error) {
	p = plan{
		repo: strings.TrimSpace(q.Repo), user: strings.TrimPrefix(strings.TrimSpace(q.User), "@"),
		service: strings.ToLower(strings.TrimSpace(q.Service)), model: strings.TrimSpace(q.Model),
	}
	var errs [7]error
	p.repositoryID, errs[0] = parseID("repository-id", q.RepositoryID)
	p.requesterID, errs[1] = parseID("requester-id", q.RequesterID)
	p.from, errs[2] = parseTime("from", q.From)
	p.to, errs[3] = parseTime("to", q.To)
	p.by, errs[4] = parseGrouping(cmp.Or(strings.TrimSpace(q.GroupBy), "repo,user,action"))
	if !slices.Contains([]string{"", "codex", "claude", "unknown"}, p.service) {
		errs[5] = fmt.Errorf("service cannot be %q; choose codex or claude", q.Service)
	}
	if !p.to.IsZero() && !p.from.Before(p.to) {
		errs[6] = errors.New("from must be earlier than to, which is not included")
	}
	return p, errors.Join(errs[:]...)
}

func parseID(name, written string) (int64, error) {
	id, err := strconv.ParseInt(strings.TrimSpace(written), 10, 64)
	if written != "" && (err != nil || id <= 0) {
		return 0, fmt.Errorf("%s cannot be %q; give GitHub's numeric ID", name, written)
	}
	return id, nil
}

func parseTime(name, written string) (time.Time, error) {
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if t, err := time.Parse(layout, strings.TrimSpace(written)); err == nil || written == "" {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%s cannot be %q; give a date such as 2026-10-01, or a time such as 2026-10-01T09:00:00Z", name, written)
}

func parseGrouping(written string) (by []Dimension, _ error) {
	if strings.EqualFold(written, "none") {
		return eachJob, nil
	}
	for name := range strings.SplitSeq(written, ",") {
		d := Dimension(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_"))
		if !slices.Contains(dimensions, d) {
			return nil, fmt.Errorf("group-by cannot have %q; give none alone, or any of %s, with commas", name, strings.Trim(fmt.Sprint(dimensions), "[]"))
		} else if !slices.Contains(by, d) {
			by = append(by, d)
		}
	}
	return by, nil
}

func (p *plan) chooses(row *store.UsageRow) bool {
	return (p.repositoryID == 0 || p.repositoryID == row.RepositoryID) && (p.requesterID == 0 || p.requesterID == row.RequesterID) &&
		(p.repo == "" || strings.EqualFold(p.repo, row.Repository)) && (p.user == "" || strings.EqualFold(p.user, row.Requester)) &&
		(p.service == "" || p.service == row.Provider) && (p.model == "" || strings.EqualFold(p.model, row.Model))
}
