// Package hub simulates GitHub: the REST routes and GraphQL operations that
// minion and the people around it use, and Git over HTTP.
//
// It keeps GitHub's awkward parts: paging, whole-second times, null users,
// notifications per thread, and 422 for a line outside the diff. It shares no
// types with minion's client, so that each can catch the other's mistakes.
package hub

import (
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/minion-appliance/minion/internal/git"
)

// A Hub is one simulated GitHub. It is an http.Handler.
type Hub struct {
	url  string // of the server, without a slash at the end
	root string // holds the Git folders

	mu           sync.Mutex
	lastID       int64
	skew         time.Duration
	users        []*User
	repositories []*Repository
	posts        []*Post
	notices      []*notice
	noticed      map[watch]*notice
	held         []func() // notifications that are kept back; nil if none are
	faults       []*Fault
	observers    []func(Exchange)
	pollSeconds  int
	invitations  []*Invitation
	meters       meters
	throttled    time.Time // until when new posts are refused as spam
	pushRefusals []string  // for the next pushes
}

// New returns an empty Hub that will be served at url and keeps Git data in dir.
func New(url, dir string) *Hub {
	return &Hub{url: url, root: dir, noticed: map[watch]*notice{}, lastID: 3_000_000_000} // real IDs have outgrown 32 bits
}

// A User is an account. Change one only inside [Hub.Change].
type User struct {
	ID      int64
	Login   string
	Kind    string // User, Organization or Bot
	Token   string
	Scopes  string // "" for a fine-grained token
	Deleted bool
	// Unnotified says that nothing that happens now is ever notified.
	Unnotified bool
}

// A Repository is one with its threads. Change one only inside [Hub.Change].
type Repository struct {
	ID            int64
	Owner         *User
	Name          string
	FormerName    string // redirects to Name
	DefaultBranch string
	Private       bool
	Archived      bool
	SizeKiB       int
	Parent        *Repository
	// Actions is on for a new fork. ForksGetSecrets is for a private repository.
	Actions, ForksGetSecrets bool
	Rulesets                 []Ruleset
	// NoForks is the default for a new organisation's private repositories.
	NoForks bool
	// FreePlan says that a private repository cannot have rulesets.
	FreePlan bool
	// Roles holds read, triage, write, maintain or admin.
	Roles map[*User]string
	// CustomRoles names the roles that an organisation has built on those.
	CustomRoles map[*User]string
	Threads     []*Thread // by number, from 1
	Git         git.Repo
	// Refs, if not nil, stands in for the refs of a repository, which then needs no Git data.
	Refs map[string]string
	// Private members are shown as outsiders, whatever their role.
	PrivateMembers []*User
	checks         []Check
}

// FullName is owner/name.
func (r *Repository) FullName() string { return r.Owner.Login + "/" + r.Name }

// A Thread is an issue, or a pull request if it has a Head.
type Thread struct {
	Repository  *Repository
	Number      int
	Title       string
	Labels      []string
	Description *Post
	Closed      bool
	Locked      bool // writers can still comment, but nobody can react
	UpdatedAt   time.Time
	RenamedAt   time.Time
	posts       []*Post

	Head, Base             string // commits
	HeadBranch, BaseBranch string
	HeadRepository         *Repository // nil if the fork was deleted
}

// A Kind is a kind of Post, by its name in GraphQL.
type Kind string

// The kinds of Post.
const (
	IssueBody   Kind = "Issue"
	PullBody    Kind = "PullRequest"
	Comment     Kind = "IssueComment"
	Review      Kind = "PullRequestReview"
	LineComment Kind = "PullRequestReviewComment"
)

// A Post is any text in a thread.
type Post struct {
	ID                   int64
	Kind                 Kind
	Thread               *Thread
	Author               *User
	Body                 string
	NullBody             bool
	CreatedAt, UpdatedAt time.Time
	EditedAt             time.Time
	Reactions            []Reaction

	// For reviews and line comments.
	State       string // PENDING, COMMENTED, APPROVED or CHANGES_REQUESTED
	SubmittedAt time.Time
	Commit      string
	Review      *Post // of a line comment
	ReplyTo     *Post // the first of its review thread, unless it is that
	Resolved    bool
	Outdated    bool // its line has changed since
	Anchor
}

// An Anchor is where a line comment stands.
type Anchor struct {
	Path      string `json:"path"`
	Line      int    `json:"line"`
	Side      string `json:"side"`
	StartLine int    `json:"start_line,omitempty"`
	StartSide string `json:"start_side,omitempty"`
}

// A Reaction is one user's emoji on a Post.
type Reaction struct {
	ID      int64
	User    *User
	Content string
	At      time.Time
}

func (h *Hub) nextID() int64 {
	h.lastID++
	return h.lastID
}

func (h *Hub) now() time.Time { return time.Now().Add(h.skew).UTC().Truncate(time.Second) }

// Change runs f with the Hub at rest, to read or alter what it has handed out.
func (h *Hub) Change(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
}

// Advance moves GitHub's clock on.
func (h *Hub) Advance(d time.Duration) { h.Change(func() { h.skew += d }) }

// SetPollInterval sets X-Poll-Interval, which is 0 at first.
func (h *Hub) SetPollInterval(seconds int) { h.Change(func() { h.pollSeconds = seconds }) }

// AddUser makes an account with a classic token.
func (h *Hub) AddUser(id int64, login string) *User {
	u := &User{ID: id, Login: login, Kind: "User", Token: "rehearsal-" + login + "-" + rand.Text(), Scopes: "repo, workflow"}
	h.Change(func() { h.users = append(h.users, u) })
	return u
}

// Say posts a comment.
func (h *Hub) Say(t *Thread, author *User, body string) (p *Post) {
	h.Change(func() { p = h.add(&Post{Kind: Comment, Thread: t, Author: author, Body: body}) })
	return p
}

// Add posts any kind of text, as it is given. A review must be added before its line comments.
func (h *Hub) Add(p Post) *Post {
	h.Change(func() {
		if p.Kind == Review {
			p.State, p.SubmittedAt = "COMMENTED", h.now()
		}
		h.add(&p)
	})
	return &p
}

// Edit changes a post's text.
func (h *Hub) Edit(p *Post, body string) { h.Change(func() { h.edit(p, body) }) }

// Delete removes a post.
func (h *Hub) Delete(p *Post) { h.Change(func() { h.remove(p) }) }

func (h *Hub) remove(post *Post) {
	gone := func(p *Post) bool { return p == post || p.Review == post }
	h.posts, post.Thread.posts = slices.DeleteFunc(h.posts, gone), slices.DeleteFunc(post.Thread.posts, gone)
}

// Posts returns copies of what a user has written in a thread, oldest first.
func (h *Hub) Posts(t *Thread, author *User, kind Kind) (posts []Post) {
	h.Change(func() {
		for _, p := range t.posts {
			if p.Author == author && p.Kind == kind {
				posts = append(posts, *p)
			}
		}
	})
	return posts
}

// Open adds a thread to its repository, with a description.
func (h *Hub) Open(t Thread, author *User, body string) (opened *Thread) {
	h.Change(func() { opened = h.open(t, author, body) })
	return opened
}

func (h *Hub) open(t Thread, author *User, body string) *Thread {
	t.Number = len(t.Repository.Threads) + 1
	t.Repository.Threads = append(t.Repository.Threads, &t)
	kind := IssueBody
	if t.Head != "" {
		kind = PullBody
	}
	t.Description = h.add(&Post{Kind: kind, Thread: &t, Author: author, Body: body, NullBody: body == ""})
	return &t
}

func (h *Hub) add(p *Post) *Post {
	p.ID, p.CreatedAt, p.UpdatedAt = h.nextID(), h.now(), h.now()
	h.posts, p.Thread.posts = append(h.posts, p), append(p.Thread.posts, p)
	if !p.pending() {
		h.announce(p)
	}
	return p
}

func (h *Hub) edit(p *Post, body string) {
	if body != p.Body {
		p.Body, p.NullBody, p.UpdatedAt, p.EditedAt = body, false, h.now(), h.now()
		h.announce(p)
	}
}

func (p *Post) pending() bool {
	return p.State == "PENDING" || (p.Review != nil && p.Review.pending())
}

// role is "" for someone who cannot see the repository.
func (r *Repository) role(u *User) string {
	switch {
	case u == r.Owner:
		return "admin"
	case r.Roles[u] != "":
		return r.Roles[u]
	case r.Private:
		return ""
	}
	return "read"
}

func (r *Repository) writable(u *User) bool {
	role := r.role(u)
	return role == "write" || role == "maintain" || role == "admin"
}
