package job

import (
	"fmt"
	"time"
)

// FixTerms are what is frozen for an action that edits.
type FixTerms struct {
	Author         string   `json:"author"` // of the commit: Name <address>
	Checks         []Check  `json:"checks"`
	Setup          *Check   `json:"setup,omitempty"`
	AllowHosts     []string `json:"allow_hosts,omitempty"` // those that Setup can reach
	MaxFiles       int      `json:"max_files"`
	MaxBytes       int      `json:"max_bytes"`
	AllowWorkflows bool     `json:"allow_workflows"`
}

// A Check is a command that a candidate must pass.
type Check struct {
	ID      string        `json:"id"`
	Command []string      `json:"command"`
	Dir     string        `json:"dir"` // within the checkout
	Timeout time.Duration `json:"timeout"`
}

// A CheckResult is how a check went on one candidate.
type CheckResult struct {
	ID      string `json:"id"`
	Failure string `json:"failure,omitempty"` // empty if it passed
	Output  string `json:"output"`            // the end of it
}

// A Patch is a commit as data. The same one always gives the same commit.
type Patch struct {
	Author  string    `json:"author"`
	At      time.Time `json:"at"`
	Message string    `json:"message"`
	Files   []File    `json:"files"`
	// Commit is its ID, on top of the job's pinned commit.
	Commit string `json:"commit"`
}

// A File is a change to one path. An empty Mode deletes it.
type File struct {
	Path    []byte `json:"path"` // need not be UTF-8
	Mode    string `json:"mode"`
	OldMode string `json:"old_mode"` // empty if it is new
	Data    []byte `json:"data"`
}

// Branch is where the job's fix is pushed.
func (s Spec) Branch() string {
	return fmt.Sprintf("minion/fix-%d-%s", s.Request.Thread.Number, s.Request.Key())
}

// Pushing reports whether the write that is due is the push of a fix, which
// comes before its reply.
func (j Job) Pushing() bool {
	return j.Outcome == nil && j.Result != nil && j.Result.Patch != nil && j.Push.State != Landed
}
