package job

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

// Open lists the findings that have been posted, by this review or before it, and are not fixed.
func (r Result) Open() (open []Finding) {
	for _, e := range r.Earlier {
		if !e.Fixed {
			open = append(open, e.Finding)
		}
	}
	return append(open, r.Findings...)
}

// Evidence is what an address job is to deal with. All of its text is untrusted.
type Evidence struct {
	Threads []ReviewThread
	Checks  []FailedCheck
	// Omitted counts those that there was no room for.
	Omitted int
}

// A ReviewThread is an unresolved discussion of some lines.
type ReviewThread struct {
	URL, Text string
	Place     Place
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
