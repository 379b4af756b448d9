package web

import (
	"errors"
	"net/http"
	"time"

	"github.com/minion-appliance/minion/engine/internal/control"
)

// An audience is who may use a route.
type audience int

const (
	anyone audience = iota
	people          // who have signed in with a provider
	administrators
)

type route struct {
	pattern  string
	audience audience
	handle   func(*visit) error
}

var routes = []route{
	{"GET /{$}", anyone, (*visit).home},
	{"GET /assets/{file}", anyone, (*visit).asset},
	{"GET /healthz", anyone, (*visit).health},
	{"GET /readyz", anyone, (*visit).readiness},
	{"GET /metrics", anyone, (*visit).scrape},
	{"GET /admin/login", anyone, (*visit).passwordForm},
	{"POST /admin/login", anyone, (*visit).checkPassword},
	{"GET /auth/login", anyone, (*visit).account},
	{"GET /auth/start/{provider}", anyone, (*visit).startSignIn},
	{"GET /auth/github/callback", anyone, callback("github")},
	{"GET /auth/gitlab/callback", anyone, callback("gitlab")},
	{"POST /logout", anyone, (*visit).signOut},

	{"POST /auth/link/{provider}", people, (*visit).startLink},
	{"POST /auth/unlink", people, (*visit).unlink},
	{"GET /auth/actions", people, (*visit).ownJobs},
	{"GET /auth/actions/{id}", people, (*visit).ownJob},
	{"POST /auth/actions/{id}/stop", people, (*visit).stopOwnJob},
	{"GET /auth/preferences", people, (*visit).preferences},
	{"POST /auth/preferences", people, (*visit).choose},
	{"GET /user/usage", people, (*visit).ownUsage},

	{"GET /admin", administrators, (*visit).status},
	{"GET /admin/{$}", administrators, (*visit).home},
	{"POST /admin/github", administrators, (*visit).testToken},
	{"GET /admin/actions", administrators, (*visit).jobs},
	{"GET /admin/actions/{id}", administrators, (*visit).job},
	{"GET /admin/actions/{id}/log", administrators, (*visit).jobLog},
	{"GET /admin/actions/{id}/diff", administrators, (*visit).wholeDiff},
	{"GET /admin/actions/{id}/files/{number}", administrators, (*visit).patchFile},
	{"GET /admin/actions/{id}/report/{file}", administrators, (*visit).reportFile},
	{"POST /admin/actions/{id}/stop", administrators, order(control.Stop)},
	{"POST /admin/actions/{id}/approve", administrators, order(control.Approve)},
	{"POST /admin/actions/{id}/publish", administrators, order(control.Publish)},
	{"GET /admin/usage", administrators, (*visit).usage},
	{"GET /admin/usage.json", administrators, (*visit).usageJSON},
	{"GET /admin/usage.csv", administrators, (*visit).usageCSV},
	{"GET /admin/repositories", administrators, (*visit).repositories},
	{"POST /admin/repositories", administrators, (*visit).editRepository},
	{"GET /admin/users", administrators, (*visit).users},
	{"POST /admin/users", administrators, (*visit).editUsers},
	{"GET /admin/skills", administrators, (*visit).skills},
	{"POST /admin/skills", administrators, (*visit).editSkills},
	{"GET /admin/ai-policy", administrators, (*visit).aiPolicy},
	{"POST /admin/ai-policy", administrators, (*visit).editAIPolicy},
	{"GET /admin/policies", administrators, (*visit).policies},
	{"POST /admin/policies", administrators, (*visit).editPolicies},
	{"GET /admin/changes", administrators, (*visit).changes},
}

const (
	// writeTime is longer than an order waits for its job, or a skill takes to fetch.
	writeTime = 2 * time.Minute
	// Only an administrator sends more than a few words.
	maxFormBytes, maxUploadBytes = 4 << 10, 64 << 20
)

func (s *Server) handler() http.Handler {
	mux := http.NewServeMux()
	for _, r := range routes {
		mux.HandleFunc(r.pattern, func(w http.ResponseWriter, request *http.Request) {
			v := &visit{Server: s, w: w, r: request, ctx: request.Context(), revision: s.Roster.Overlay().Revision()}
			v.claimed = s.sessions.find(v.cookie(sessionCookie), time.Now())
			err := v.admit(r.audience)
			if err == nil {
				err = v.once(r.handle)
			}
			if err != nil {
				v.fail(err)
			}
		})
	}
	origins := http.NewCrossOriginProtection()
	_ = origins.AddTrustedOrigin(s.URL) // behind a proxy that changes Host; it has been checked
	guarded := origins.Handler(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		if !s.isOwnHost(r.Host) {
			http.Error(w, "This dashboard does not answer to that name. Its operator can set admin.url.", http.StatusMisdirectedRequest)
			return
		}
		guarded.ServeHTTP(w, r)
	})
}

// admit checks who is asking, and for a POST that a page of ours has sent it.
func (v *visit) admit(a audience) error {
	switch {
	case a != anyone && v.claimed == nil:
		return errSignIn
	case a == people && v.claimed.IsAdministrator():
		return v.forbid("This page is for people who sign in with GitHub or GitLab.")
	case a == administrators && !v.claimed.IsAdministrator():
		return v.forbid("This page is for administrators.")
	}
	posts := v.r.Method == http.MethodPost
	if posts {
		if err := v.readForm(a); err != nil {
			return err
		}
	}
	switch v.prove(); {
	case a == anyone || v.session != nil:
		return nil
	case posts:
		return errStaleForm
	}
	return errSignIn
}

func (v *visit) forbid(words string) error {
	v.prove() // so that the page has the visitor's own links
	return refuse(http.StatusForbidden, "%s", words)
}

func (v *visit) readForm(a audience) error {
	limit, wait := int64(maxFormBytes), 10*time.Second
	if a == administrators {
		limit, wait = maxUploadBytes, time.Minute
	}
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, limit)
	connection := http.NewResponseController(v.w)
	_ = connection.SetReadDeadline(time.Now().Add(wait)) // every connection of ours has deadlines
	if err := errors.Join(v.r.ParseForm(), v.r.ParseMultipartForm(limit)); err != nil && !errors.Is(err, http.ErrNotMultipart) {
		return refuse(http.StatusBadRequest, "The form cannot be read: %v.", err)
	}
	_ = connection.SetReadDeadline(time.Time{})
	return nil
}
