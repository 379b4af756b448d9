package job

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/minion-appliance/minion/internal/text"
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

// MaxFileBytes bounds the whole of the files that a fix touches, all of which are stored. MaxBytes counts only the lines that it adds.
func (t FixTerms) MaxFileBytes() int { return max(16<<20, t.MaxBytes) }

// TooMuch reports whether a fix touches more files, or larger ones, than it may.
func (t FixTerms) TooMuch(files []File) bool {
	total := 0
	for _, f := range files {
		total += len(f.Data)
	}
	return len(files) > t.MaxFiles || total > t.MaxFileBytes()
}

// Edits are what a model has left in its checkout. They have not been validated.
type Edits struct {
	Files []File
	// Ignored are the new text files that Git ignores. A folder, with its slash, stands for many.
	Ignored []string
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

// Excerpt is as much of the output as a person is shown.
func (c CheckResult) Excerpt() string { return text.Ends(strings.TrimSpace(c.Output), 3000) }

// A Patch is a commit as data. The same one always gives the same commit.
type Patch struct {
	Author  string    `json:"author"`
	At      time.Time `json:"at"`
	Message string    `json:"message"`
	Files   []File    `json:"files"`
	// Commit is its ID, on top of Before, or else of the job's pinned commit.
	Commit string `json:"commit"`
	// Before are the commits below it, oldest first. None of them has any of its own.
	Before []Patch `json:"before,omitempty"`
}

// Commits lists each commit of a patch, oldest first. A nil one has none.
func (p *Patch) Commits() []Patch {
	if p == nil {
		return nil
	}
	last := *p
	last.Before = nil
	return append(slices.Clip(p.Before), last)
}

// Then puts a commit on top of a patch, which may be nil.
func (p *Patch) Then(next Patch) *Patch {
	next.Before = p.Commits()
	return &next
}

// Net returns what all of the commits together do to each path. A file that one
// adds and another deletes stands as deleted, since it is in the history.
func (p *Patch) Net() (files []File) {
	places := map[string]int{}
	for _, commit := range p.Commits() {
		for _, f := range commit.Files {
			if at, again := places[string(f.Path)]; again {
				files[at].Mode, files[at].Data = f.Mode, f.Data
			} else {
				places[string(f.Path)], files = len(files), append(files, f)
			}
		}
	}
	return files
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
	if s.Local != nil {
		return cmp.Or(s.Local.Branch, fmt.Sprintf("minion/fix-%.8s", s.Request.Key()))
	}
	return fmt.Sprintf("minion/fix-%d-%s", s.Request.Thread.Number, s.Request.Key())
}

// Pushing reports whether the write that is due is the push of a fix, which
// comes before its reply.
func (j Job) Pushing() bool {
	return j.Outcome == nil && j.Result != nil && j.Result.Patch != nil && j.Push.State != Landed
}
