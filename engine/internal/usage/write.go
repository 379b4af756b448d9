package usage

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/minion-appliance/minion/engine/internal/budget"
	"github.com/minion-appliance/minion/internal/text"
)

// Unknown stands for a figure that is not known, which is not the same as 0.
const Unknown = "unknown"

// Tokens writes a count for people.
func Tokens(count *int64) string {
	if count == nil {
		return Unknown
	}
	return text.Number(*count)
}

// Label says for people how certain the tokens are.
func (f Figures) Label() string {
	var labels []string
	for i, label := range []string{"incomplete", "CLI-reported"} {
		if n := [...]int{f.Incomplete, f.Reported}[i]; n > 0 && n == f.Calls {
			labels = append(labels, label)
		} else if n > 0 {
			labels = append(labels, fmt.Sprintf("%d of %d %s", n, f.Calls, label))
		}
	}
	return cmp.Or(strings.Join(labels, ", "), "measured")
}

// Estimate writes the cost for people.
func (f Figures) Estimate(currency string) string {
	if f.Cost == nil {
		return Unknown
	}
	estimate := (&budget.Prices{Currency: currency}).Format(*f.Cost)
	if f.Unpriced > 0 {
		estimate += fmt.Sprintf(" + %d unpriced", f.Unpriced)
	}
	return estimate
}

// WriteTable writes the report for a terminal.
func (r Report) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row := func(f Figures, value func(int, Dimension) string) {
		for i, d := range r.GroupBy {
			fmt.Fprint(table, text.Line(value(i, d), 250), "\t")
		}
		fmt.Fprintf(table, "%d\t%d\t%d\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", f.Jobs, f.Failed, f.Calls,
			Tokens(f.Input), Tokens(f.CacheRead), Tokens(f.CacheCreation), Tokens(f.Output), Tokens(f.Total), f.Estimate(r.Currency), f.Label())
	}
	for _, d := range r.GroupBy {
		fmt.Fprint(table, strings.ToUpper(string(d)), "\t")
	}
	fmt.Fprintln(table, "JOBS\tFAILED\tCALLS\tINPUT\tCACHED\tCACHE CREATION\tOUTPUT\tTOTAL\tESTIMATED COST\tCOVERAGE")
	for _, g := range r.Groups {
		row(g.Figures, func(_ int, d Dimension) string { return g.Value(d) })
	}
	row(r.Totals, func(i int, _ Dimension) string { return map[int]string{0: "total"}[i] })
	return table.Flush()
}

// WriteCSV writes a line for each group, under the names that JSON has. What is unknown is empty.
func (r Report) WriteCSV(w io.Writer) error {
	out := csv.NewWriter(w)
	var header []string
	for _, d := range r.GroupBy {
		header = append(header, string(d))
	}
	_ = out.Write(append(header, strings.Fields(`jobs published_jobs failed_jobs open_jobs calls cli_reported_calls incomplete_calls unpriced_calls
		input_tokens cached_input_tokens cache_creation_input_tokens output_tokens total_tokens estimated_cost currency coverage`)...)) // Error reports it
	for _, g := range r.Groups {
		var cells []string
		for _, d := range r.GroupBy {
			cells = append(cells, inertCell(g.Value(d)))
		}
		for _, n := range []int{g.Jobs, g.Published, g.Failed, g.Open, g.Calls, g.Reported, g.Incomplete, g.Unpriced} {
			cells = append(cells, strconv.Itoa(n))
		}
		for _, n := range []*int64{g.Input, g.CacheRead, g.CacheCreation, g.Output, g.Total} {
			if cells = append(cells, ""); n != nil {
				cells[len(cells)-1] = strconv.FormatInt(*n, 10)
			}
		}
		cost := ""
		if g.Cost != nil {
			cost = strconv.FormatFloat(*g.Cost, 'f', -1, 64)
		}
		_ = out.Write(append(cells, cost, inertCell(r.Currency), g.Coverage))
	}
	out.Flush()
	return out.Error()
}

// inertCell keeps a spreadsheet from taking text for a formula.
func inertCell(cell string) string {
	if cell = text.Line(cell, 250); strings.IndexAny(cell, "=+-@") == 0 {
		return "'" + cell
	}
	return cell
}
