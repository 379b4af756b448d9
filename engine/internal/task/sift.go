package task

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/internal/text"
)

type earlierStatus struct {
	Number float64
	Status string
}

// maxEarlier bounds the findings that are carried from review to review.
const maxEarlier = 100

func (r *run) earlier() []job.Finding {
	if r.Reviewed == nil {
		return nil
	}
	open := r.Reviewed.Open()
	if len(open) > maxEarlier {
		slices.SortStableFunc(open, job.WorstFirst)
	}
	return open[:min(len(open), maxEarlier)]
}

// history tells both roles of the last review.
func (r *run) history(p *prompt, withDiff bool) {
	if r.Reviewed == nil {
		return
	}
	p.say("# The last review\n\nThe pull request was reviewed at %s.", r.Reviewed.Commit)
	switch {
	case r.since == nil:
	case *r.since == "":
		p.say("The change is the same as it was then, though its base may have moved. Report only what that review missed.")
	case withDiff:
		p.say("Concentrate on how the change differs from then, which follows. What a rebase brought in is left out, and conflict markers show where one was resolved.")
		p.quote("diff since", *r.since)
	default:
		p.say("Concentrate on how the change differs from then, when its head was %s.", source.ReviewedRef)
	}
	var listed strings.Builder
	for i, f := range r.earlier() {
		fmt.Fprintf(&listed, "%d. %s (%s, at that time at %s)\n%s\n\n", i+1, text.Line(f.Title, 200), f.Severity, text.Line(f.Place.String(), 200), text.Clip(f.Body, 800))
	}
	if listed.Len() > 0 {
		p.say("These findings have been posted. Each is to be marked as fixed or open in %s, and none repeated as a finding, in any words.", earlierField)
		p.quote("earlier findings", listed.String())
	}
}

// settleReview sorts the findings into those that are posted and those that are not.
func (r *run) settleReview(ctx context.Context, statuses []earlierStatus) {
	result := &r.result
	if result.Base = r.change.Base; r.since != nil {
		result.Since = r.Reviewed.Commit
	}
	for i, f := range result.Findings {
		result.Findings[i].Place.Path = resolvePath(f.Place.Path, r.files, r.change.Has)
	}
	result.Findings, result.Earlier = withoutRepeats(result.Findings, r.earlier(), statuses, r.files)
	var leftOut string
	if result.Findings, leftOut = wanted(result.Findings, r.Review); leftOut != "" {
		result.Caveats = append(result.Caveats, "Left out by this repository's settings: "+leftOut+".")
	}
	// The result has been paid for, and nothing may lose it: a finding that
	// cannot be anchored goes in the body.
	anchor(result.Findings, r.files, func(f source.ChangedFile) []source.Hunk {
		hunks, _ := r.change.Hunks(context.WithoutCancel(ctx), f)
		return hunks
	})
}

// withoutRepeats takes an earlier finding as open unless it is said to be fixed
// and is not found again. It knows a repeat by its title and file, since lines move.
func withoutRepeats(found, posted []job.Finding, statuses []earlierStatus, files []source.ChangedFile) (fresh []job.Finding, earlier []job.Earlier) {
	for i, f := range posted {
		f.Suggestion, f.Anchored, f.Body = nil, false, text.Clip(f.Body, 800)
		earlier = append(earlier, job.Earlier{Finding: f, Fixed: slices.Contains(statuses, earlierStatus{float64(i + 1), "fixed"})})
	}
	matched, fresh := map[int]bool{}, []job.Finding{}
next:
	for _, f := range found {
		for i, e := range earlier {
			moved := !slices.ContainsFunc(files, func(file source.ChangedFile) bool { return file.Path == e.Place.Path })
			if !matched[i] && text.Words(e.Title) == text.Words(f.Title) && (e.Place.Path == f.Place.Path || moved) {
				matched[i], earlier[i].Fixed, earlier[i].Place = true, false, f.Place
				continue next
			}
		}
		fresh = append(fresh, f)
	}
	return fresh, earlier
}

// wanted takes findings worst first, and counts the rest in words.
func wanted(findings []job.Finding, terms job.ReviewTerms) (kept []job.Finding, leftOut string) {
	var ignored, minor, surplus int
	kept = []job.Finding{}
	for _, f := range findings {
		switch {
		case isIgnored(terms, f.Place.Path):
			ignored++
		case terms.MinSeverity != "" && slices.Index(job.Severities, f.Severity) > slices.Index(job.Severities, terms.MinSeverity):
			minor++
		case terms.MaxComments > 0 && len(kept) == terms.MaxComments:
			surplus++
		default:
			kept = append(kept, f)
		}
	}
	var parts []string
	for i, why := range []string{"in ignored paths", "below " + string(terms.MinSeverity), fmt.Sprint("beyond the first ", terms.MaxComments)} {
		if n := [...]int{ignored, minor, surplus}[i]; n > 0 {
			parts = append(parts, text.Count(n, "finding")+" "+why)
		}
	}
	return kept, strings.Join(parts, ", ")
}

// isIgnored reads patterns as .gitignore does: one with no slash before its end holds at any depth.
func isIgnored(terms job.ReviewTerms, path string) bool {
	return path != "" && slices.ContainsFunc(terms.IgnorePaths, func(pattern string) bool {
		pattern, onlyFolder := strings.CutSuffix(pattern, "/")
		if !strings.Contains(pattern, "/") {
			pattern = "**/" + pattern
		}
		pattern = strings.TrimPrefix(strings.TrimPrefix(pattern, "./"), "/")
		return (!onlyFolder && doublestar.MatchUnvalidated(pattern, path)) || doublestar.MatchUnvalidated(pattern+"/**/*", path)
	})
}
