package task

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// maxLineComments keeps a review well within what GitHub takes without calling it abuse.
const maxLineComments = 30

var reviewForm = sync.OnceValue(func() form { return builtinForm("review") })

type reviewAnswer struct {
	Summary  string
	Findings []struct {
		Severity                job.Severity
		Title, Body, Path, Side string
		StartLine               float64 `json:"start_line"` // to a schema, 7.0 is an integer
		Line                    float64
		Suggestion              *string
	}
}

func reviewResult(_ context.Context, _ *run, answer []byte) (job.Result, error) {
	return readReview(answer)
}

func changes(files []source.ChangedFile) []abi.Change {
	statuses := map[string]string{"A": "added", "D": "deleted", "R": "renamed"}
	all := make([]abi.Change, len(files))
	for i, f := range files {
		all[i] = abi.Change{Path: f.Path, OldPath: f.OldPath, Status: cmp.Or(statuses[f.Status], "modified"), Bytes: f.Bytes}
	}
	return all
}

// readReview validates an answer and orders its findings, worst first.
func readReview(answer []byte) (job.Result, error) {
	review, err := read[reviewAnswer](reviewForm(), answer)
	if err != nil {
		return job.Result{}, err
	}
	result := job.Result{Text: strings.TrimSpace(review.Summary), Findings: []job.Finding{}}
	for _, f := range review.Findings {
		if strings.TrimSpace(f.Title+f.Body) == "" {
			continue
		}
		place := job.Place{Path: strings.TrimPrefix(strings.TrimPrefix(f.Path, source.CheckoutPath+"/"), "./"), Removed: f.Side == "old"}
		// A range that makes no sense leaves the file as the place.
		if first := cmp.Or(f.StartLine, f.Line); place.Path != "" && 0 < first && first <= f.Line && f.Line < 1<<31 {
			place.First, place.Last = int(first), int(f.Line)
		}
		result.Findings = append(result.Findings, job.Finding{Severity: f.Severity, Title: f.Title, Body: f.Body, Place: place, Suggestion: f.Suggestion})
	}
	if result.Text == "" && len(result.Findings) == 0 {
		return job.Result{}, job.Fail(job.BadAnswer, "the answer has neither a summary nor a finding")
	}
	slices.SortStableFunc(result.Findings, job.WorstFirst)
	return result, nil
}

// resolvePath returns the changed file that a path means, if only one can be meant. A
// model may put a diff's a/ or b/ or a slash before it, or leave folders out.
func resolvePath(written string, files []source.ChangedFile, exists func(string) bool) string {
	if written == "" || exists(written) {
		return written
	}
	var meant []string
	for _, f := range files {
		switch {
		case written == f.Path, written == f.OldPath:
			return written
		case slices.Contains([]string{"/" + f.Path, "a/" + f.OldPath, "a/" + f.Path, "b/" + f.Path}, written), strings.HasSuffix(f.Path, "/"+written):
			meant = append(meant, f.Path)
		}
	}
	if len(meant) == 1 {
		return meant[0]
	}
	return written
}

// anchor marks the findings whose lines lie within one hunk of the diff. GitHub
// refuses a whole review for a single comment that does not.
func anchor(findings []job.Finding, files []source.ChangedFile, hunksOf func(source.ChangedFile) []source.Hunk) {
	hunks := map[string][]source.Hunk{}
	for i, anchored := 0, 0; i < len(findings) && anchored < maxLineComments; i++ {
		f := &findings[i]
		at := slices.IndexFunc(files, func(file source.ChangedFile) bool {
			return file.Path == f.Place.Path || (f.Place.Removed && file.OldPath == f.Place.Path)
		})
		if at < 0 || f.Place.Last == 0 {
			continue
		}
		file := files[at]
		if _, known := hunks[file.Path]; !known {
			hunks[file.Path] = hunksOf(file)
		}
		for _, hunk := range hunks[file.Path] {
			if place, ok := placeIn(hunk, f.Place); ok {
				place.Path = file.Path // GitHub knows a renamed file by its new name
				f.Place, f.Anchored = place, true
				anchored++
				break
			}
		}
	}
}

// placeIn returns a place as GitHub names it, if a hunk shows all of it. GitHub
// has only removed lines on the old side, and unchanged ones on the new.
func placeIn(hunk source.Hunk, p job.Place) (_ job.Place, ok bool) {
	lines := source.Span{First: p.First, Last: p.Last}
	if !p.Removed {
		return p, hunk.New.Holds(lines)
	}
	first, last := hunk.Unchanged[p.First], hunk.Unchanged[p.Last]
	if first == 0 && last == 0 {
		return p, hunk.Old.Holds(lines)
	}
	for line := p.First; line <= p.Last; line++ {
		if hunk.Unchanged[line] != first+line-p.First || first == 0 {
			return p, false // the range has both kinds of line
		}
	}
	return job.Place{Path: p.Path, First: first, Last: last}, true
}
