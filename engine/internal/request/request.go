// Package request says what a request is and who may make one. It does no I/O.
//
// The JSON names in this package are part of the store's format.
package request

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// A Request is one command found in one comment, review or description.
type Request struct {
	Repository Repository `json:"repository"`
	Thread     Thread     `json:"thread"`
	Source     Source     `json:"source"`
	Requester  Account    `json:"requester"`
	Permission Permission `json:"permission"`
	Command    string     `json:"command"`
	Notes      string     `json:"notes"`
}

// Key identifies the request for good. It is made of nothing that a rename can
// change, and of nothing that only the store knows.
func (r Request) Key() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d/%s/%d/%s", r.Repository.ID, r.Source.Kind, r.Source.ID, r.Command))
	return hex.EncodeToString(sum[:12])
}

// An Account is a GitHub user. Only the ID carries trust; it is 0 if the account is gone.
type Account struct {
	ID    int64  `json:"id"`
	Login string `json:"login"`
}

// A Repository is what GitHub says of one.
type Repository struct {
	ID            int64  `json:"id"`
	OwnerID       int64  `json:"owner_id"`
	Name          string `json:"name"` // owner/name
	Private       bool   `json:"private"`
	Archived      bool   `json:"archived"`
	Size          int64  `json:"size"` // of its history, in bytes
	DefaultBranch string `json:"default_branch"`
	URL           string `json:"url"`
	CloneURL      string `json:"clone_url"`
}

var repositoryName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,99}/[A-Za-z0-9._-]{1,100}$`)

// IsRepositoryName reports whether name is an owner/name that is safe in a URL's path.
func IsRepositoryName(name string) bool {
	return repositoryName.MatchString(name) && !strings.HasSuffix(name, "/.") && !strings.HasSuffix(name, "/..")
}

// Name is "owner/name#2", or the repository alone for a local run, which has no thread.
func Name(repository string, thread int) string {
	if thread == 0 {
		return repository
	}
	return fmt.Sprintf("%s#%d", repository, thread)
}

// A ThreadKind tells issues from pull requests.
type ThreadKind string

// The kinds of thread.
const (
	Issue       ThreadKind = "issue"
	PullRequest ThreadKind = "pull_request"
)

// A Thread is an issue or a pull request at one moment.
type Thread struct {
	Kind        ThreadKind `json:"kind"`
	Number      int        `json:"number"`
	Title       string     `json:"title"`
	Description string     `json:"description"`
	Labels      []string   `json:"labels"`

	NodeID string `json:"node_id"`

	// For an issue, Head and Base are both the tip of BaseBranch, the default one.
	Head       string `json:"head"`
	Base       string `json:"base"` // neither the merge base nor surely the branch's tip
	BaseBranch string `json:"base_branch"`
	FromFork   bool   `json:"from_fork"`
	// Reviewed is the head that an earlier review saw, if there was one.
	Reviewed string `json:"reviewed,omitempty"`
}

// A SourceKind is a kind of text that can hold a command.
type SourceKind string

// The kinds of source. GitHub numbers each separately.
const (
	IssueDescription SourceKind = "issue"
	PullDescription  SourceKind = "pull_request"
	Comment          SourceKind = "comment"
	ReviewBody       SourceKind = "review"
	LineComment      SourceKind = "line_comment"
	// CommandLine is the source of a local run.
	CommandLine SourceKind = "command_line"
)

// A Source is the text that holds a command.
type Source struct {
	Kind   SourceKind `json:"kind"`
	ID     int64      `json:"id"`
	NodeID string     `json:"node_id"`
	URL    string     `json:"url"`
	At     time.Time  `json:"at"` // when others could first see it
	// Anchor is set for a line comment.
	Anchor Anchor `json:"anchor,omitzero"`
}

// An Anchor is where a line comment stands. The lines are 0 for a comment on a whole file.
type Anchor struct {
	Path  string `json:"path"`
	First int    `json:"first"`
	Last  int    `json:"last"`
	// Removed says that the lines are those of the file before the change.
	Removed bool `json:"removed,omitempty"`
	// Outdated says that the lines have changed since, and are numbered as they were.
	Outdated bool `json:"outdated,omitempty"`
	// ReplyTo is the ID of the review thread's first comment, unless this is that.
	ReplyTo int64 `json:"reply_to,omitempty"`
}

// An Action is what the engine does for a command.
type Action string

// The actions.
const (
	Review        Action = "review"
	Fix           Action = "fix"
	Reply         Action = "comment"
	SecurityAudit Action = "security-audit"
	Address       Action = "address"
	Deliver       Action = "deliver"
)

// Actions lists every action.
var Actions = []Action{Review, Fix, Reply, SecurityAudit, Address, Deliver}

// Edits reports whether the action makes commits.
func (a Action) Edits() bool { return a == Fix || a == Address || a == Deliver }

// Fits reports whether the action makes sense on a kind of thread.
func (a Action) Fits(kind ThreadKind) bool {
	switch a {
	case Review, Address:
		return kind == PullRequest
	case Fix, Deliver:
		return kind == Issue
	default:
		return true
	}
}
