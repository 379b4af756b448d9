package web

import (
	"crypto/rand"
	"crypto/sha256"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minion-appliance/minion/engine/internal/roster"
)

const (
	sessionCookie = "minion-session"
	sessionLife   = 12 * time.Hour
	// A visitor who has not signed in has no session. One who signs in once too
	// often ends their own oldest, and people never end an administrator's.
	sessionsEach, peopleSessions = 8, 4096
	streamsEach                  = 8
)

// A session is one browser's sign-in.
type session struct {
	Name string
	CSRF string
	// identity is the one that a person signed in with. An administrator has none.
	identity roster.Person

	began   time.Time
	ended   chan struct{}
	notice  atomic.Pointer[string]
	streams atomic.Int32
}

func (s *session) IsAdministrator() bool { return s.identity == roster.Person{} }

func (s *session) owner() string {
	if s.IsAdministrator() {
		return "admin/" + s.Name
	}
	return s.identity.Keys()[0]
}

// sessions live in memory, by the digests of their cookies.
type sessions struct {
	mu  sync.Mutex
	all map[[sha256.Size]byte]*session
}

func (ss *sessions) find(cookie string, now time.Time) *session {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if s := ss.all[sha256.Sum256([]byte(cookie))]; s != nil && now.Sub(s.began) < sessionLife {
		return s
	}
	return nil
}

// begin returns the new session's cookie.
func (ss *sessions) begin(name string, identity roster.Person, now time.Time) string {
	s, cookie := &session{Name: name, CSRF: rand.Text(), identity: identity, began: now, ended: make(chan struct{})}, rand.Text()
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.all == nil {
		ss.all = map[[sha256.Size]byte]*session{}
	}
	owner := s.owner()
	if ss.trim(sessionsEach, func(other *session) bool { return other.owner() == owner }); !s.IsAdministrator() {
		ss.trim(peopleSessions, func(other *session) bool { return !other.IsAdministrator() })
	}
	ss.all[sha256.Sum256([]byte(cookie))] = s
	return cookie
}

// trim makes room for one more of a kind.
func (ss *sessions) trim(most int, ofKind func(*session) bool) {
	var oldest [sha256.Size]byte
	count := 0
	for key, s := range ss.all {
		if ofKind(s) {
			if count++; count == 1 || s.began.Before(ss.all[oldest].began) {
				oldest = key
			}
		}
	}
	if count >= most {
		ss.drop(oldest)
	}
}

func (ss *sessions) drop(key [sha256.Size]byte) {
	if s := ss.all[key]; s != nil {
		close(s.ended)
		delete(ss.all, key)
	}
}

func (ss *sessions) end(cookie string) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.drop(sha256.Sum256([]byte(cookie)))
}

// signIn never keeps a cookie that the browser came with.
func (v *visit) signIn(name string, identity roster.Person) error {
	v.sessions.end(v.cookie(sessionCookie))
	v.setCookie(sessionCookie, v.sessions.begin(name, identity, time.Now()), sessionLife)
	return v.redirect("/")
}

func (v *visit) signOut() error {
	v.sessions.end(v.cookie(sessionCookie))
	v.setCookie(sessionCookie, "", 0)
	return v.redirect("/")
}
