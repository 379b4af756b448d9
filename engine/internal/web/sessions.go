package web

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"net/http"
	"net/url"
	"strings"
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
//
// A browser sends its cookies to every port of a host, so the cookie alone
// proves nothing. Each request also has a secret that only the dashboard's own
// origin knows: CSRF in a form, and Key in an address.
type session struct {
	Name string
	CSRF string
	// Key is empty if a script signed in, whose cookie goes only where it sends it.
	Key string
	// identity is the one that a person signed in with. An administrator has none.
	identity roster.Person

	began   time.Time
	ended   chan struct{}
	notice  atomic.Pointer[string]
	streams atomic.Int32
	posts   posts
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

func newSession(name string, identity roster.Person, now time.Time) *session {
	return &session{Name: name, CSRF: rand.Text(), identity: identity, began: now, ended: make(chan struct{})}
}

// link adds the key to one of the dashboard's addresses. The session may be nil.
func (s *session) link(address string) string {
	u, err := url.Parse(address)
	if s == nil || s.Key == "" || err != nil || u.Host != "" {
		return address
	}
	query := u.Query()
	query.Set("key", s.Key)
	u.RawQuery = query.Encode()
	return u.String()
}

// begin returns a new session's cookie.
func (ss *sessions) begin(s *session) string {
	cookie := rand.Text()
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
	v.session = newSession(name, identity, time.Now())
	if isBrowser(v.r) {
		v.session.Key = rand.Text()
	}
	v.setCookie(sessionCookie, v.sessions.begin(v.session), sessionLife)
	return v.redirect("/")
}

// isBrowser goes by two headers that no page can take off a form or a link.
func isBrowser(r *http.Request) bool {
	return r.Header.Get("Sec-Fetch-Dest") != "" || strings.HasPrefix(r.UserAgent(), "Mozilla/")
}

// prove gives the visit its cookie's session, if the request has that session's other secret too.
func (v *visit) prove() {
	if v.claimed == nil {
		return
	}
	given, want := v.query("key"), v.claimed.Key
	if v.r.Method == http.MethodPost {
		given, want = v.form("csrf"), v.claimed.CSRF
	}
	if want == "" || hmac.Equal([]byte(given), []byte(want)) {
		v.session = v.claimed
	}
}

// canResume reports whether the browser may have the key that the address lacks, as after a bookmark.
func (v *visit) canResume() bool {
	return v.session == nil && v.claimed != nil && v.r.Method == http.MethodGet && !v.r.URL.Query().Has("key")
}

// resumeSession sends a page that asks again, with the key from the browser's storage.
func (v *visit) resumeSession() error {
	p := newPage(v, "Signing in", "")
	p.Resume = true
	return send(v, http.StatusUnauthorized, "resume", p)
}

// signOut can be repeated.
func (v *visit) signOut() error {
	if v.session == nil && v.claimed != nil {
		return errStaleForm
	}
	v.sessions.end(v.cookie(sessionCookie))
	v.setCookie(sessionCookie, "", 0)
	v.session = nil
	return v.redirect("/")
}
