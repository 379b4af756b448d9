package intake

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/store"
)

// The JSON names in this file are part of the store's format.

// An accountCursor says how far the bot's own feeds have been read.
type accountCursor struct {
	Through         time.Time     `json:"through"` // by GitHub's clock
	NextPoll        time.Time     `json:"next_poll"`
	Interval        time.Duration `json:"interval,omitempty"` // that GitHub asks for
	NextInvitations time.Time     `json:"next_invitations,omitzero"`
}

// A repositoryCursor says what is left to read in one repository.
type repositoryCursor struct {
	Name    string                `json:"name"`             // the latest that GitHub gave
	Listed  string                `json:"listed,omitempty"` // the name in the configuration
	Start   time.Time             `json:"start"`            // nothing older is ever a request
	Threads map[int]pendingThread `json:"threads"`
	// Through is the latest update that a sweep has seen, by GitHub's clock.
	Through time.Time `json:"through,omitzero"`
	SweptAt time.Time `json:"swept_at,omitzero"`
	ETag    string    `json:"etag,omitempty"`
	// Pulls are those whose reviews a sweep has yet to read, and from when.
	Pulls map[int]time.Time `json:"pulls,omitempty"`
	// Writers are those whom GitHub shows as outsiders, and who were found to have access.
	Writers []int64 `json:"writers,omitempty"`
}

type pendingThread struct {
	Since time.Time `json:"since"`
	// Lead says that an insider's command was seen there.
	Lead bool `json:"lead,omitempty"`
	// Hidden counts the tries at which GitHub showed the repository, and not the thread.
	Hidden int `json:"hidden,omitempty"`
	// unlisted says that a sweep has not shown it, and so cannot stand in for it.
	unlisted bool
	setback
	// waiting are the requesters whose commands found the queue full.
	waiting []int64
}

// A setback puts off what has failed.
type setback struct {
	Failures  int       `json:"failures"`
	notBefore time.Time // not kept: a restart may follow a repair
	cause     string
}

func (s *setback) fail(err error) {
	s.Failures++
	s.cause = err.Error()
	s.notBefore = time.Now().Add(min(time.Second<<min(2*(s.Failures-1), 12), time.Hour))
}

// A stranger is an outsider whose commands in one repository wait for a look-up.
type stranger struct {
	Repository int64           `json:"repository"`
	Account    request.Account `json:"account"`
	Commands   []sighting      `json:"commands"`
	setback    setback
}

func (s *stranger) name() string { return fmt.Sprintf("%d/%d", s.Repository, s.Account.ID) }

type sighting struct {
	Source  request.Source `json:"source"`
	Thread  int            `json:"thread"`
	Command string         `json:"command"`
	Since   time.Time      `json:"since"` // from when its thread must be read to find it
}

// A repository is a cursor, and what is known of it only while minion runs.
type repository struct {
	repositoryCursor
	id            int64
	strangers     []*stranger
	turn          int  // when it last had one
	strangersNext bool // they take turns with its pull requests

	admitted     int
	quiet        *rate.Limiter // see rations.go
	sweepSetback setback
	pullSetbacks map[int]setback
}

const accountName = "notifications"

// Cursors are the intake's durable positions.
type Cursors struct {
	store           *store.Store
	accountTable    store.Table[accountCursor]
	repositoryTable store.Table[repositoryCursor]
	strangers       store.Table[stranger]
	mentions        store.Table[Mention]
	latest          latest

	rations      rations
	account      accountCursor
	repositories []*repository
	byID         map[int64]*repository
}

// OpenCursors reads the cursors and brings them in line with the repositories
// that are served. A new store starts at startAt, or now; a repository that is
// added later starts now, and one that is removed is forgotten.
func OpenCursors(s *store.Store, served []config.Repository, startAt, now time.Time) (*Cursors, error) {
	c := &Cursors{
		store: s, accountTable: store.Cursors[accountCursor](s, "account"), repositoryTable: store.Cursors[repositoryCursor](s, "repository"),
		strangers: store.Cursors[stranger](s, "stranger"), mentions: store.Ignored[Mention](s), byID: map[int64]*repository{}, rations: newRations(),
	}
	account, used, accountErr := c.accountTable.Get(accountName)
	stored, err := c.repositoryTable.All()
	if err := errors.Join(accountErr, err); err != nil {
		return nil, err
	}
	start := now.UTC().Truncate(time.Second)
	if !used {
		if !startAt.IsZero() {
			start = startAt.UTC().Truncate(time.Second)
		}
		account.Through = start
	}
	changes := map[string]*repositoryCursor{}
	for name := range stored {
		changes[name] = nil
	}
	for _, r := range served {
		cursor, known := stored[cursorName(r.RepositoryID)]
		if delete(changes, cursorName(r.RepositoryID)); !known {
			cursor.Start = start
		}
		if cursor.Listed != r.Name { // it is new, or the operator has corrected it
			cursor.Name, cursor.Listed, changes[cursorName(r.RepositoryID)] = r.Name, r.Name, &cursor
		}
		c.add(r.RepositoryID, cursor)
	}
	if err := errors.Join(c.repositoryTable.Write(changes), c.loadStrangers()); err != nil {
		return nil, err
	}
	return c, c.advance(account)
}

// follow starts on the repositories that have come to be served, and forgets those that no longer are.
func (c *Cursors) follow(served []config.Repository) error {
	changes, gone := map[string]*repositoryCursor{}, maps.Clone(c.byID)
	for _, r := range served {
		if delete(gone, r.RepositoryID); c.byID[r.RepositoryID] == nil {
			added := c.add(r.RepositoryID, repositoryCursor{Name: r.Name, Listed: r.Name, Start: time.Now().UTC().Truncate(time.Second)})
			changes[cursorName(added.id)] = &added.repositoryCursor
		}
	}
	for id := range gone {
		delete(c.byID, id)
		changes[cursorName(id)] = nil
	}
	c.repositories = slices.DeleteFunc(c.repositories, func(r *repository) bool { return gone[r.id] != nil })
	return broken(c.repositoryTable.Write(changes))
}

func (c *Cursors) add(id int64, cursor repositoryCursor) *repository {
	r := &repository{id: id, repositoryCursor: cursor, quiet: newQuiet(), pullSetbacks: map[int]setback{}}
	r.Threads, r.Pulls = map[int]pendingThread{}, map[int]time.Time{}
	maps.Copy(r.Threads, cursor.Threads)
	maps.Copy(r.Pulls, cursor.Pulls)
	c.repositories, c.byID[id] = append(c.repositories, r), r
	return r
}

func (c *Cursors) loadStrangers() error {
	all, err := c.strangers.All()
	gone := map[string]*stranger{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if r := c.byID[all[name].Repository]; r != nil {
			r.strangers = append(r.strangers, new(all[name]))
		} else {
			gone[name] = nil
		}
	}
	return errors.Join(err, c.strangers.Write(gone))
}

func cursorName(id int64) string { return strconv.FormatInt(id, 10) }

// broken makes a failed write stop the service, as one of the journal's does.
func broken(err error) error {
	if err != nil {
		return fmt.Errorf("%w: %w", journal.ErrBroken, err)
	}
	return nil
}

func (c *Cursors) advance(account accountCursor) error {
	c.account = account
	return broken(c.accountTable.Put(accountName, account))
}

func (c *Cursors) save(changed ...*repository) error {
	changes := map[string]*repositoryCursor{}
	for _, r := range changed {
		changes[cursorName(r.id)] = &r.repositoryCursor
	}
	return broken(c.repositoryTable.Write(changes))
}

// note marks a thread to be read at once, from since on. It does not save that.
func (r *repository) note(thread int, since time.Time, lead bool) {
	pending, known := r.Threads[thread]
	if !known || since.Before(pending.Since) {
		pending.Since = later(since, r.Start)
	}
	pending.Lead, pending.notBefore, pending.waiting, pending.unlisted = pending.Lead || lead, time.Time{}, nil, false
	r.Threads[thread] = pending
}

func later(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// CarryOver has a restored store read the repositories that only the replaced one knows from their start.
func CarryOver(replaced, restored *store.Store) error {
	cursors, err := store.Cursors[repositoryCursor](replaced, "repository").All()
	for name, cursor := range cursors {
		cursors[name] = repositoryCursor{Name: cursor.Name, Listed: cursor.Listed, Start: cursor.Start}
	}
	return errors.Join(err, store.Cursors[repositoryCursor](restored, "repository").Supplement(cursors))
}
