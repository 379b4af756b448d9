package job

import (
	"encoding/json"
	"strconv"

	"github.com/minion-appliance/minion/policyhooks/abi"
)

// MaxBodyBytes is the most that one post may hold. GitHub takes 64 KiB.
const MaxBodyBytes = 58 << 10

// A Result is a job's validated work. Its text is still the model's own;
// publishing makes it inert.
type Result struct {
	Commit   string        `json:"commit"` // the one that was examined
	Text     string        `json:"text"`
	Findings []Finding     `json:"findings"`
	Changes  []abi.Change  `json:"changes"`
	Patch    *Patch        `json:"patch,omitempty"` // nil if nothing is to be pushed
	Diff     string        `json:"diff,omitempty"`  // of Patch, for people to read; it may be cut short
	Checks   []CheckResult `json:"checks,omitempty"`
	Verdicts []abi.Verdict `json:"verdicts,omitempty"`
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
