package audit

import "slices"

// A record is what is read of an item of findings.json once it fits its schema.
type record struct {
	Verdict, Fingerprint, Title, Description string

	Trace       []step
	Evidence    []citation
	Remediation struct{ Strategy string }
	Confidence  rating
	Severity    struct {
		Impact  rating
		Overall string `json:"overall_severity"`
	}
}

type rating struct{ Score string }

type citation struct {
	File string
	Line int
}

type step struct {
	citation
	Kind string
}

func rank(severity string) int {
	return slices.Index([]string{"informational", "low", "medium", "high", "critical"}, severity)
}

func readFindings(files map[string][]byte) ([]record, error) {
	records, err := readArray[record](files, findingsFile, maxItems, recordSchema())
	if err != nil {
		return nil, err
	}
	for i, r := range records {
		at := place{file: findingsFile}.in(i)
		if i > 0 && records[i-1].Fingerprint >= r.Fingerprint {
			return nil, at.in("fingerprint").invalid("fingerprints must be unique and sorted")
		}
		if rank(r.Severity.Overall) > rank(r.Severity.Impact.Score) {
			return nil, at.in("severity", "overall_severity").invalid("%s exceeds the impact, %s", r.Severity.Overall, r.Severity.Impact.Score)
		}
		if err := checkTrace(r.Trace, at.in("trace")); err != nil {
			return nil, err
		}
	}
	return records, nil
}

func checkTrace(trace []step, at place) error {
	for i, s := range trace {
		want := "propagation"
		switch last := i == len(trace)-1; {
		case i == 0 && (!last || s.Kind != "sink"): // a single step may be either end
			want = "entrypoint"
		case last:
			want = "sink"
		}
		if s.Kind != want {
			return at.in(i, "kind").invalid("got %s, want %s", s.Kind, want)
		}
	}
	return nil
}

func (r record) finding() Finding {
	last := r.Trace[len(r.Trace)-1]
	return Finding{
		Fingerprint: r.Fingerprint, Title: r.Title, Description: r.Description,
		Severity: r.Severity.Overall, Confidence: r.Confidence.Score, Remediation: r.Remediation.Strategy,
		Path: last.File, Line: last.Line,
	}
}

func summarize(records []record, units []unit) Report {
	report := Report{Complete: true, Coverage: map[string]int{}}
	for _, r := range records {
		switch r.Verdict {
		case "confirmed":
			report.Confirmed = append(report.Confirmed, r.finding())
		case "needs_validation":
			report.NeedsValidation = append(report.NeedsValidation, r.finding())
		default:
			report.Rejected++
		}
	}
	slices.SortStableFunc(report.Confirmed, func(a, b Finding) int { return rank(b.Severity) - rank(a.Severity) })
	for _, u := range units {
		report.Coverage[u.Status]++
	}
	return report
}
