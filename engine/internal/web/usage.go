package web

import (
	"encoding/json"
	"html/template"
	"net/http"

	"github.com/minion-appliance/minion/engine/internal/usage"
)

const (
	maxRows = 500
	maxBars = 8
	// A longer time is charted by the month.
	maxDays = 92
)

type usagePage struct {
	Own      bool
	Report   usage.Report
	Unlisted int
	Time     timeChart
	Rankings []ranking
	Exports  template.URL
}

func (v *visit) usageQuery() (usage.Query, error) {
	q := usage.Query{
		Repo: v.query("repo"), RepositoryID: v.query("repository_id"), User: v.query("user"), RequesterID: v.query("requester_id"),
		Service: v.query("service"), Model: v.query("model"), From: v.query("from"), To: v.query("to"), GroupBy: v.query("group_by"),
	}
	if err := q.Check(); err != nil {
		return q, refuse(http.StatusBadRequest, "The filter is wrong: %v.", err)
	}
	return q, nil
}

func (v *visit) report(q usage.Query) (usage.Report, error) {
	return usage.Run(v.Journal.Calls, q, v.Config.Budget.Prices)
}

// read makes the report, and charts of the same calls.
func (p *usagePage) read(v *visit, q usage.Query, ranked ...usage.Dimension) (err error) {
	if p.Report, err = v.report(q); err != nil {
		return err
	}
	p.Unlisted = max(0, len(p.Report.Groups)-maxRows)
	p.Report.Groups = p.Report.Groups[:len(p.Report.Groups)-p.Unlisted]
	for _, d := range append(ranked, usage.Day) {
		q.GroupBy = string(d)
		r, err := v.report(q)
		if err != nil {
			return err
		}
		if d == usage.Day {
			p.Time = overTime(r.Groups)
		} else {
			p.Rankings = append(p.Rankings, rank(d, r.Groups))
		}
	}
	return nil
}

func (v *visit) usage() error {
	q, err := v.usageQuery()
	p := usagePage{Exports: template.URL(v.r.URL.Query().Encode())} // Encode has escaped it
	if err == nil {
		err = p.read(v, q, usage.Repo, usage.User, usage.Model)
	}
	if err != nil {
		return err
	}
	return show(v, "usage", "Usage", p)
}

func (v *visit) export(contentType string, write func(usage.Report) error) error {
	q, err := v.usageQuery()
	if err != nil {
		return err
	}
	r, err := v.report(q)
	if err == nil {
		v.w.Header().Set("Content-Type", contentType)
		_ = write(r) // the visitor may have gone
	}
	return err
}

func (v *visit) usageJSON() error {
	return v.export("application/json", func(r usage.Report) error { return json.NewEncoder(v.w).Encode(r) })
}

func (v *visit) usageCSV() error {
	return v.export("text/csv; charset=utf-8", func(r usage.Report) error { return r.WriteCSV(v.w) })
}
