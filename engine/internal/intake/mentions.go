package intake

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/minion-appliance/minion/engine/internal/request"
)

// A Mention is a text that named the bot and started no job. It is kept so that
// it is judged and logged once, however often its thread is read. Its JSON is
// part of the store's format. In a repository that is not served nothing is read,
// so there it stands for a thread's notification, and has no URL and no author.
type Mention struct {
	At     time.Time      `json:"at"`
	URL    string         `json:"url"`
	Author string         `json:"author"`
	Why    request.Denial `json:"why"`
	Thread string         `json:"thread,omitempty"` // only where there is no URL
}

const (
	// mentionLife is far longer than any thread is read back.
	mentionLife    = 30 * 24 * time.Hour
	latestMentions = 20
)

func mentionName(r *repository, source request.Source) string {
	return fmt.Sprintf("%d/%s/%d", r.id, source.Kind, source.ID)
}

// ignore logs refusals, and records them so that they stand.
func (in *Intake) ignore(r *repository, refusals []refusal) error {
	l, records := &in.Cursors.latest, map[string]*Mention{}
	l.Lock() // so that whoever has seen the log finds them here
	defer l.Unlock()
	for _, each := range refusals {
		in.Log.Info("ignored a mention", "url", each.source.URL, "author", each.author, "why", each.why)
		records[mentionName(r, each.source)] = &Mention{At: time.Now().UTC(), URL: each.source.URL, Author: each.author, Why: each.why}
	}
	for _, m := range records {
		l.add(*m)
	}
	return broken(in.Cursors.mentions.Write(records))
}

// recordUnserved keeps one record for each thread.
func (c *Cursors) recordUnserved(records map[string]*Mention) error {
	if len(records) == 0 {
		return nil
	}
	l := &c.latest
	l.Lock()
	defer l.Unlock()
	for _, m := range records {
		l.mentions = slices.DeleteFunc(l.mentions, func(earlier Mention) bool { return earlier.Thread == m.Thread })
		l.add(*m)
	}
	return broken(c.mentions.Write(records))
}

// latest keeps the newest mentions at hand, since a flood can leave very many.
type latest struct {
	sync.Mutex
	loaded   bool
	mentions []Mention
}

func (l *latest) add(m Mention) {
	at, _ := slices.BinarySearchFunc(l.mentions, m, func(a, b Mention) int { return b.At.Compare(a.At) })
	l.mentions = slices.Insert(l.mentions, at, m)
	l.mentions = l.mentions[:min(len(l.mentions), latestMentions)]
}

// Ignored returns the latest mentions, newest first. It may run beside the intake.
func (c *Cursors) Ignored() ([]Mention, error) {
	l := &c.latest
	l.Lock()
	defer l.Unlock()
	if !l.loaded {
		all, err := c.mentions.All()
		if err != nil {
			return nil, err
		}
		l.loaded, l.mentions = true, nil
		for _, m := range all {
			l.add(m)
		}
	}
	return slices.Clone(l.mentions), nil
}

// ForgetMentions deletes the old records of ignored mentions. It may run beside the intake.
func (c *Cursors) ForgetMentions(now time.Time) error {
	all, err := c.mentions.All()
	if err != nil {
		return err
	}
	old := map[string]*Mention{}
	for name, m := range all {
		if now.Sub(m.At) > mentionLife {
			old[name] = nil
		}
	}
	return c.mentions.Write(old)
}
