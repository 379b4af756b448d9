package job

import "github.com/minion-appliance/minion/internal/modelapi"

// Local is what a job of the command line has in place of a thread on GitHub.
type Local struct {
	// GitDir is the user's repository, which has the commit Known with all of its history.
	GitDir string `json:"git_dir,omitempty"`
	Known  string `json:"known,omitempty"`
	// Branch, if not empty, is moved from the commit From, or made if that is empty.
	Branch string `json:"branch,omitempty"`
	From   string `json:"from,omitempty"`
	// Follows is the job whose conversation goes on, with the notes as the next message.
	Follows string `json:"follows,omitempty"`
	// Candidate is the change that it made.
	Candidate *Patch `json:"candidate,omitempty"`
}

// A Transcript is a CLI's record of a conversation. A sandbox has written all of it.
type Transcript struct {
	Session string            `json:"session"`
	Usage   modelapi.Usage    `json:"usage"` // the CLI's own count so far
	Files   map[string][]byte `json:"files"`
}

// The most that is kept of a transcript.
const (
	MaxTranscriptFiles = 200
	MaxTranscriptBytes = 16 << 20
)

// IsSequel reports whether the job goes on with an earlier one's conversation.
func (s Spec) IsSequel() bool { return s.Local != nil && s.Local.Follows != "" }
