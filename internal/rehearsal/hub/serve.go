package hub

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// An Exchange is a request and the response that it got.
type Exchange struct {
	Time     time.Time
	Login    string
	Route    string // as GitHub's description names it; "" if no route answered
	Request  *http.Request
	Sent     []byte // the request's body
	Response *httptest.ResponseRecorder
}

// Observe has f told of every exchange, before the response is sent.
func (h *Hub) Observe(f func(Exchange)) { h.Change(func() { h.observers = append(h.observers, f) }) }

// A Fault changes how some requests are answered.
type Fault struct {
	// Match is a regular expression for "METHOD /path".
	Match string
	// Times is how many requests it meets; 0 for all.
	Times int
	// Before, if set, is called first, and may block.
	Before func(*http.Request)
	// Apply lets the request have its effect, though the answer is the fault's.
	Apply bool
	// Status, if not 0, replaces the answer. Drop cuts the connection instead.
	Status int
	Header http.Header
	Body   string
	Drop   bool
}

// Inject adds a fault, and returns the function that mends it.
func (h *Hub) Inject(f Fault) (mend func()) {
	h.Change(func() { h.faults = append(h.faults, &f) })
	return func() { h.Change(func() { h.mend(&f) }) }
}

func (h *Hub) mend(f *Fault) {
	h.faults = slices.DeleteFunc(h.faults, func(other *Fault) bool { return other == f })
}

func (h *Hub) faultFor(r *http.Request) (fault Fault) {
	h.Change(func() {
		for _, f := range h.faults {
			if regexp.MustCompile(f.Match).MatchString(r.Method + " " + r.URL.Path) {
				fault = *f
				if f.Times--; f.Times == 0 {
					h.mend(f)
				}
				return
			}
		}
	})
	return fault
}

func (h *Hub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	sent, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	e := Exchange{Time: time.Now(), Request: r, Sent: sent, Response: httptest.NewRecorder()}
	fault := h.faultFor(r)
	if fault.Before != nil {
		fault.Before(r)
	}
	var user *User
	h.Change(func() {
		if user = h.authenticate(r); user != nil {
			e.Login = user.Login
		}
	})
	if fault.Apply || (fault.Status == 0 && !fault.Drop) {
		switch {
		case gitPath.MatchString(r.URL.Path):
			h.serveGit(e.Response, r, sent, user)
		case strings.HasPrefix(r.URL.Path, LogsPath):
			h.Change(func() { h.serveLog(e.Response, r) })
		default:
			h.Change(func() { e.Route = h.serveAPI(e.Response, r, sent, user) })
		}
	}
	if fault.Status != 0 {
		e.Response = httptest.NewRecorder()
		maps.Copy(e.Response.Header(), fault.Header)
		e.Response.WriteHeader(fault.Status)
		_, _ = e.Response.WriteString(fault.Body)
	}
	var observers []func(Exchange)
	h.Change(func() { observers = h.observers })
	for _, observe := range observers {
		observe(e)
	}
	if fault.Drop {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), e.Response.Header())
	w.WriteHeader(e.Response.Code)
	_, _ = w.Write(e.Response.Body.Bytes())
}

func (h *Hub) authenticate(r *http.Request) *User {
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if _, password, basic := r.BasicAuth(); basic {
		token = password
	}
	return find(h.users, func(u *User) bool { return token != "" && u.Token == token && !u.Deleted })
}

func find[T any](list []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i]
	}
	return nil
}

// A call is one API request, with the things that its path names.
type call struct {
	*Hub
	request *http.Request
	header  http.Header // of the response
	sent    []byte
	user    *User

	repository *Repository
	thread     *Thread
	post       *Post
	name       string // whatever else the path ends in
}

// An answer is a status and a body to encode, if any.
type answer struct {
	status int
	body   any
}

func problem(status int, message string, errors ...string) answer {
	return answer{status, struct {
		Message string   `json:"message"`
		Errors  []string `json:"errors,omitempty"`
		Docs    string   `json:"documentation_url"`
	}{message, errors, "https://docs.github.com/rest"}}
}

func invalid(why string) answer {
	return problem(http.StatusUnprocessableEntity, "Unprocessable Entity", why)
}

var notFound = problem(http.StatusNotFound, "Not Found")

func (h *Hub) serveAPI(w http.ResponseWriter, r *http.Request, sent []byte, user *User) (route string) {
	r = r.WithContext(context.WithoutCancel(r.Context())) // GitHub finishes a request whose sender has gone
	c := &call{Hub: h, request: r, header: w.Header(), sent: sent, user: user}
	c.header.Set("Date", h.now().Format(http.TimeFormat))
	var a answer
	switch {
	case r.UserAgent() == "":
		a = problem(http.StatusForbidden, "Request forbidden by administrative rules. Please make sure your request has a User-Agent header.")
	case user == nil:
		a = problem(http.StatusUnauthorized, "Bad credentials")
	default:
		if user.Scopes != "" {
			c.header.Set("X-OAuth-Scopes", user.Scopes)
		}
		var limited bool
		if a, limited = c.limit(); !limited {
			route, a = c.dispatch()
		}
	}
	var body []byte
	if a.body != nil {
		body, _ = json.Marshal(a.body) // views always encode
		c.header.Set("Content-Type", "application/json; charset=utf-8")
	}
	if r.Method == http.MethodGet && a.status == http.StatusOK && c.header.Get("ETag") == "" {
		c.header.Set("ETag", fmt.Sprintf(`W/"%x"`, sha256.Sum256(body)))
		if r.Header.Get("If-None-Match") == c.header.Get("ETag") {
			a.status, body = http.StatusNotModified, nil
		}
	}
	c.charge(a.status)
	w.WriteHeader(a.status)
	_, _ = w.Write(body)
	return route
}

// with decodes the request's body for a handler.
func with[T any](handle func(*call, T) answer) func(*call) answer {
	return func(c *call) answer {
		var body T
		if json.NewDecoder(bytes.NewReader(c.sent)).Decode(&body) != nil {
			return problem(http.StatusBadRequest, "Problems parsing JSON")
		}
		return handle(c, body)
	}
}

// page answers with one page of a list. As on GitHub, too large a page size is
// lowered in silence, and links name a repository by its ID.
func page[T, V any](c *call, all []T, most int, view func(T) V) answer {
	query := c.request.URL.Query()
	size, _ := strconv.Atoi(query.Get("per_page"))
	number, _ := strconv.Atoi(query.Get("page"))
	if size <= 0 {
		size = 30
	}
	size, number = min(size, most), max(1, min(number, len(all)+1))
	views := []V{}
	for _, each := range all[min(len(all), (number-1)*size):min(len(all), number*size)] {
		views = append(views, view(each))
	}
	if number*size < len(all) {
		link := func(number int, relation string) string {
			query.Set("page", strconv.Itoa(number))
			return fmt.Sprintf(`<%s%s?%s>; rel=%q`, c.url, c.pathByID(), query.Encode(), relation)
		}
		c.header.Set("Link", link(number+1, "next")+", "+link((len(all)+size-1)/size, "last"))
	}
	return answer{http.StatusOK, views}
}

// since is the request's lower bound on the time of update, which includes its second.
func (c *call) since() time.Time {
	since, _ := time.Parse(time.RFC3339, c.request.URL.Query().Get("since"))
	return since
}
