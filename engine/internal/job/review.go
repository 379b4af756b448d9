package job

import "slices"

// ReviewTerms say which findings a repository wants posted. The zero value wants all.
type ReviewTerms struct {
	MinSeverity Severity `json:"min_severity,omitempty"`
	MaxComments int      `json:"max_comments,omitempty"`
	IgnorePaths []string `json:"ignore_paths,omitempty"`
}

// An Earlier finding is one that a review has posted before.
type Earlier struct {
	Finding
	Fixed bool `json:"fixed"`
}

// StillOpen lists the earlier findings that are not fixed, worst first.
func (r Result) StillOpen() (open []Finding) {
	for _, e := range r.Earlier {
		if !e.Fixed {
			open = append(open, e.Finding)
		}
	}
	slices.SortStableFunc(open, WorstFirst)
	return open
}

// Open lists those, and then the review's own findings.
func (r Result) Open() []Finding { return append(r.StillOpen(), r.Findings...) }

// Evidence is what an address job is to deal with. All of its text is untrusted.
type Evidence struct {
	Threads []ReviewThread
	Checks  []FailedCheck
	// Omitted counts those that there was no room for.
	Omitted int
}

// A ReviewThread is a discussion of some lines, or an open finding that has none.
type ReviewThread struct {
	URL, Text string
	Place     Place
	// Outdated says that Place is as in an earlier commit.
	Outdated bool
}

// A FailedCheck is one of GitHub's, with the end of its log.
type FailedCheck struct{ Name, Log string }

// Addressed is what became of a review thread, by the model's account.
type Addressed struct {
	URL     string `json:"url"`
	Place   Place  `json:"place"`
	Outcome string `json:"outcome"` // mended, declined, or open
	Note    string `json:"note"`
}
