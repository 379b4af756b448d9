package intake

import (
	"fmt"
	"strconv"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/store"
)

// The JSON names in this file are part of the store's format.

// An accountCursor says how far the notifications have been read.
type accountCursor struct {
	Through  time.Time `json:"through"` // by GitHub's clock
	NextPoll time.Time `json:"next_poll"`
}

// A repositoryCursor says what is left to read in one repository.
type repositoryCursor struct {
	Name    string                `json:"name"`  // the latest that GitHub gave
	Start   time.Time             `json:"start"` // nothing older is ever a request
	Threads map[int]pendingThread `json:"threads"`
}

type pendingThread struct {
	Since     time.Time `json:"since"`
	Failures  int       `json:"failures"`
	notBefore time.Time // not kept: a restart may follow a repair
}

// A mention is a text that named the bot and started no job. It is kept so that
// it is judged and logged once, however often its thread is read.
type mention struct {
	At     time.Time      `json:"at"`
	URL    string         `json:"url"`
	Author string         `json:"author"`
	Why    request.Denial `json:"why"`
}

// mentionLife is far longer than any thread is read back.
const mentionLife = 30 * 24 * time.Hour

const accountName = "notifications"

// Cursors are the intake's durable positions.
type Cursors struct {
	accountTable    store.Table[accountCursor]
	repositoryTable store.Table[repositoryCursor]
	mentions        store.Table[mention]

	account      accountCursor
	repositories map[int64]*repositoryCursor
}

// OpenCursors reads the cursors and brings them in line with the configuration.
// A new store starts at start_at, or now; a repository that is added later
// starts now, and one that is removed is forgotten.
func OpenCursors(s *store.Store, c *config.Config, now time.Time) (*Cursors, error) {
	cursors := &Cursors{
		accountTable: store.Cursors[accountCursor](s, "account"), repositoryTable: store.Cursors[repositoryCursor](s, "repository"),
		mentions: store.Ignored[mention](s), repositories: map[int64]*repositoryCursor{},
	}
	account, used, err := cursors.accountTable.Get(accountName)
	if err != nil {
		return nil, err
	}
	start := now.UTC().Truncate(time.Second)
	if !used {
		if !c.StartAt.IsZero() {
			start = c.StartAt.UTC().Truncate(time.Second)
		}
		account.Through = start
	}
	stored, err := cursors.repositoryTable.All()
	if err != nil {
		return nil, err
	}
	changes := map[string]*repositoryCursor{}
	for name := range stored {
		changes[name] = nil
	}
	for _, r := range c.Repositories {
		cursor, known := stored[cursorName(r.RepositoryID)]
		if delete(changes, cursorName(r.RepositoryID)); !known {
			cursor = repositoryCursor{Name: r.Name, Start: start, Threads: map[int]pendingThread{}}
			changes[cursorName(r.RepositoryID)] = &cursor
		}
		cursors.repositories[r.RepositoryID] = &cursor
	}
	if err := cursors.repositoryTable.Write(changes); err != nil {
		return nil, err
	}
	if err := cursors.advance(account); err != nil {
		return nil, err
	}
	return cursors, cursors.forgetMentions(now.Add(-mentionLife))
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

func (c *Cursors) save(id int64) error {
	return broken(c.repositoryTable.Put(cursorName(id), *c.repositories[id]))
}

// note marks threads to be read from since on. It returns the notices of
// repositories that are not listed.
func (c *Cursors) note(notices []forge.Notice, since time.Time) (unlisted []forge.Notice, err error) {
	changes := map[string]*repositoryCursor{}
	for _, notice := range notices {
		cursor, listed := c.repositories[notice.RepositoryID]
		if !listed {
			unlisted = append(unlisted, notice)
			continue
		}
		pending, waiting := cursor.Threads[notice.Thread]
		if !waiting {
			if pending.Since = since; since.Before(cursor.Start) {
				pending.Since = cursor.Start
			}
		}
		pending.notBefore = time.Time{}
		cursor.Name, cursor.Threads[notice.Thread] = notice.RepositoryName, pending
		changes[cursorName(notice.RepositoryID)] = cursor
	}
	return unlisted, broken(c.repositoryTable.Write(changes))
}

func (c *Cursors) forgetMentions(before time.Time) error {
	all, err := c.mentions.All()
	if err != nil {
		return err
	}
	old := map[string]*mention{}
	for name, m := range all {
		if m.At.Before(before) {
			old[name] = nil
		}
	}
	return c.mentions.Write(old)
}
