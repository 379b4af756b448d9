package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"path"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/roster"
)

// A visit is one request.
type visit struct {
	*Server
	w        http.ResponseWriter
	r        *http.Request
	ctx      context.Context
	session  *session // nil for nobody
	claimed  *session // the one that the cookie names, which is not enough
	revision int      // of the edits, from before the page read any
	notice   string   // what done has said
}

// A refusal is an error whose words may be shown to anyone.
type refusal struct {
	status int
	words  string
}

func (r refusal) Error() string { return r.words }

func refuse(status int, format string, args ...any) error {
	return refusal{status, fmt.Sprintf(format, args...)}
}

// invalid refuses what a form asks for.
func invalid(format string, args ...any) error {
	return refuse(http.StatusUnprocessableEntity, format, args...)
}

var (
	errSignIn     = refuse(http.StatusUnauthorized, "Sign in first.")
	errStaleForm  = refuse(http.StatusForbidden, "The form is out of date. Go back, reload the page, and try again.")
	errNoJob      = refuse(http.StatusNotFound, "There is no such job.")
	errNoSuchEdit = refuse(http.StatusBadRequest, "The form asks for nothing that this page does.")
)

func (v *visit) fail(err error) {
	conflict, conflicts := errors.AsType[*roster.ConflictError](err)
	switch {
	case errors.Is(err, errSignIn) && v.canResume():
		_ = v.resumeSession() // the page has no data
		return
	case errors.Is(err, errSignIn) && v.r.Method == http.MethodGet && !v.wantsEvents() && path.Ext(v.r.URL.Path) == "":
		to := "/auth/login"
		if strings.HasPrefix(v.r.URL.Path, "/admin") {
			to = "/admin/login"
		}
		_ = v.redirect(to)
		return
	case conflicts:
		_ = showAs(v, http.StatusConflict, "conflict", "Not saved", conflict) // the template takes any values
		return
	case errors.Is(err, journal.ErrNoJob):
		err = errNoJob
	case errors.Is(err, journal.ErrForgotten):
		err = refuse(http.StatusGone, "The job's private records have been deleted.")
	}
	r, meant := errors.AsType[refusal](err)
	if !meant {
		v.Log.Warn("a page of the dashboard failed", "route", v.r.Pattern, "cause", err)
		r = refusal{http.StatusInternalServerError, "That failed. minion's log says why."}
	}
	_ = showAs(v, r.status, "problem", http.StatusText(r.status), r.words) // the template takes any text
}

func (v *visit) redirect(to string) error {
	http.Redirect(v.w, v.r, v.session.link(to), http.StatusSeeOther)
	return nil
}

// done goes back to a page, which says once what has happened.
func (v *visit) done(to, format string, args ...any) error {
	v.notice = fmt.Sprintf(format, args...)
	v.session.notice.Store(new(v.notice))
	return v.redirect(to)
}

func (v *visit) form(name string) string { return strings.TrimSpace(v.r.PostForm.Get(name)) }

func (v *visit) query(name string) string { return strings.TrimSpace(v.r.URL.Query().Get(name)) }

func (v *visit) isSecure() bool { return strings.HasPrefix(v.URL, "https:") }

// cookieName has the prefix that keeps a sibling domain from planting a cookie, where a browser takes that.
func (v *visit) cookieName(name string) string {
	if v.isSecure() {
		return "__Host-" + name
	}
	return name
}

func (v *visit) cookie(name string) string {
	c, err := v.r.Cookie(v.cookieName(name))
	if err != nil {
		return ""
	}
	return c.Value
}

// setCookie deletes one that has no value. A provider's redirect needs SameSite to be Lax.
func (v *visit) setCookie(name, value string, life time.Duration) {
	if value == "" {
		life = -time.Second
	}
	http.SetCookie(v.w, &http.Cookie{
		Name: v.cookieName(name), Value: value, Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true, Secure: v.isSecure(), SameSite: http.SameSiteLaxMode,
	})
}

// peer is the client's address, or for IPv6 its network.
func (v *visit) peer() netip.Addr {
	address, _ := netip.ParseAddrPort(v.r.RemoteAddr)
	peer := address.Addr().Unmap()
	if network, err := peer.Prefix(64); err == nil && !peer.IsLoopback() {
		return network.Addr()
	}
	return peer
}

func (v *visit) home() error {
	switch {
	case v.session == nil:
		return v.account()
	case v.session.IsAdministrator():
		return v.redirect("/admin")
	}
	return v.redirect("/auth/actions")
}
