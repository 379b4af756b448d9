//go:build linux

package tests

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

func TestBrowserGivesAnotherPortNothingOfUse(t *testing.T) {
	b := newWorld(t).withDashboard().serveDashboard().browser()
	b.signInAsAdministrator()
	cookies := make(chan string, 10)
	neighbour := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cookies <- r.Header.Get("Cookie")
		fmt.Fprint(w, "another program")
	}))
	defer neighbour.Close()
	b.do(chromedp.Navigate(neighbour.URL))

	replayed := b.nobody()
	replayed.header.Set("Cookie", <-cookies)
	expect.Contains(t, replayed.header.Get("Cookie"), "minion-session=")
	for path := range strings.FieldsSeq("/ /admin /admin/login /auth/login /admin/usage.json /metrics /assets/none /admin?key=none") {
		a := replayed.get(path)
		expect.Lacks(t, a.body, "Sign out", "minion_jobs", `"totals"`)
		expect.Equal(t, path+" gives a token", replayed.csrf != "" || strings.Contains(a.location, "key="), false)
	}
	expect.Lacks(t, replayed.post("/admin/github", "").body, "Sign out")

	// The browser itself gets back in from a bare address, and its address bar holds no secret.
	b.open("/admin/actions?before=9")
	b.see("h1", "Jobs")
	expect.Equal(t, "the address", inPage[string](b, "location.search"), "?before=9")
	for page := range strings.FieldsSeq("/ /admin/usage /admin/repositories /admin/users") {
		b.open(page)
		b.see("button", "Sign out")
		expect.Equal(t, page+": links that need a script", inPage[[]string](b,
			`[...document.querySelectorAll("a[href^='/']:not([href*='key=']), form[method=get]:not(:has([name=key]))")].map(e => e.outerHTML)`), []string{})
	}
}

func TestBrowserKeepsStopAwayFromApprove(t *testing.T) {
	w := newWorld(t).withDashboard()
	w.addPolicy("careful", saying(abi.AdmitRequest, holding))
	w.Hub.Change(func() { w.Pull.Title = strings.Repeat("A long title. ", 15) })
	b := w.serveDashboard().browser()
	b.signInAsAdministrator()
	w.holdModel()
	for i, width := range []int64{390, 1200} {
		w.ask()
		b.service.awaitLog(fmt.Sprint("job=", i+1))
		b.do(chromedp.EmulateViewport(width, 800))
		b.open(fmt.Sprint("/admin/actions/", i+1))
		b.see("button", "Approve")
		approveEnds := inPage[float64](b, `document.getElementById("approve").getBoundingClientRect().right`)
		b.look("held")
		b.do(chromedp.EmulateViewport(width, 800))
		b.press("#approve")
		b.see("li", "approved")
		if stopBegins := inPage[float64](b, `document.getElementById("stop").getBoundingClientRect().left`); stopBegins < approveEnds {
			t.Errorf("at %d pixels Stop begins at %v, and Approve ended at %v", width, stopBegins, approveEnds)
		}
	}
	expect.Equal(t, "the pointer events of a Stop that has just appeared", inPage[string](b, `{
		const old = document.getElementById("stop"), fresh = old.cloneNode(true);
		old.replaceWith(fresh);
		getComputedStyle(fresh).pointerEvents
	}`), "none")
	expect.Equal(t, "and a moment later", inPage[string](b, `{
		const stop = document.getElementById("stop");
		stop.getAnimations().forEach(a => a.finish());
		getComputedStyle(stop).pointerEvents
	}`), "auto")
}

func TestBrowserNoticesAFrozenServer(t *testing.T) {
	b := newWorld(t).withDashboard().serveDashboard().browser()
	b.signInAsAdministrator()
	b.see("p", "Requests are being served")
	expect.NoError(t, b.service.cmd.Process.Signal(syscall.SIGSTOP))
	b.see("p", "no longer being updated")
	expect.Lacks(t, inPage[string](b, "document.body.innerText"), "Requests are being served")
	expect.NoError(t, b.service.cmd.Process.Signal(syscall.SIGCONT))
	b.see("p", "Requests are being served")
}
