package job

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// A Result is a job's validated work. Its text is still the model's own;
// publishing makes it inert.
type Result struct {
	Commit   string       `json:"commit"` // the one that was examined
	Text     string       `json:"text"`
	Findings []Finding    `json:"findings"`
	Changes  []abi.Change `json:"changes"`
	Patch    *Patch       `json:"patch,omitempty"` // nil if nothing is to be pushed
	Diff     string       `json:"diff,omitempty"`  // of Patch, for people to read; it may be cut short
	// Ignored are files that the model left in the checkout, and that Patch lacks because Git ignores them.
	Ignored []string `json:"ignored,omitempty"`
	// TestChanges are the paths of Patch that could make a check pass which should fail.
	TestChanges []string      `json:"test_changes,omitempty"`
	Checks      []CheckResult `json:"checks,omitempty"`
	Verdicts    []abi.Verdict `json:"verdicts,omitempty"`
	// Caveats are the engine's own words, and are posted whatever else is.
	Caveats []string `json:"caveats"`

	// Output fits the agent's schema.
	Output        json.RawMessage `json:"output,omitempty"`
	Retrospective *Retrospective  `json:"retrospective,omitempty"`

	// A review has its merge base, and if it follows another, that one's head and findings.
	Base    string    `json:"base,omitempty"`
	Since   string    `json:"since,omitempty"`
	Earlier []Earlier `json:"earlier,omitempty"`
	// These are what an address job was shown.
	Threads      []Addressed `json:"threads,omitempty"`
	FailedChecks []string    `json:"failed_checks,omitempty"`
}

// A Severity says how much a finding matters.
type Severity string

// Severities lists them, worst first.
var Severities = []Severity{"critical", "high", "medium", "low"}

// A Finding is one defect.
type Finding struct {
	Severity Severity `json:"severity"`
	Title    string   `json:"title"`
	Body     string   `json:"body"`
	Place    Place    `json:"place"`
	// Suggestion replaces the lines of Place. An empty one deletes them.
	Suggestion *string `json:"suggestion"`
	// Anchored says that the diff shows all of Place, so a line comment can go there.
	Anchored bool `json:"anchored"`
	// ReviewURL is set for an earlier finding, and leads to the review that posted it.
	ReviewURL string `json:"review_url,omitempty"`
}

// A Place is a range of lines in a file. Path is empty for the change as a
// whole, and the lines are 0 for a file as a whole.
type Place struct {
	Path  string `json:"path"`
	First int    `json:"first"`
	Last  int    `json:"last"`
	// Removed says that the lines are those of the file before the change.
	Removed bool `json:"removed"`
}

// String is "path:3-5", or as much of that as is known.
func (p Place) String() string {
	place := p.Path
	if p.First > 0 {
		place += ":" + strconv.Itoa(p.First)
	}
	if p.Last > p.First {
		place += "-" + strconv.Itoa(p.Last)
	}
	if p.Removed && p.First > 0 {
		place += " before the change"
	}
	return place
}

// WorstFirst orders findings by their severity.
func WorstFirst(a, b Finding) int {
	return slices.Index(Severities, a.Severity) - slices.Index(Severities, b.Severity)
}

// PlaceOf is where a line comment stands.
func PlaceOf(a request.Anchor) Place {
	return Place{Path: a.Path, First: a.First, Last: a.Last, Removed: a.Removed}
}
