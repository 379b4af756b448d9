//go:build linux

package tests

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// A browser is a headless Chromium with one tab.
type browser struct {
	*dashboard
	ctx context.Context
}

func (d *dashboard) browser() *browser {
	d.t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		d.t.Fatal("chromium is not on PATH; `make tools` installs it")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.StartTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, end := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	d.t.Cleanup(func() {
		closeTab()
		end()
	})
	expect.NoError(d.t, chromedp.Do(ctx, chromedp.EmulateViewport(1200, 800)))
	return &browser{d, ctx}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatalf("%v; the page says:\n%s", err, inPage[string](b, "document.body.innerText"))
	}
}

func inPage[T any](b *browser, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	expect.NoError(b.t, err)
	return value
}

// open goes to a bare address, as from a bookmark, and waits until the session has been resumed.
func (b *browser) open(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.url+path), chromedp.WaitVisible(chromedp.CSS("html:not([data-resume]) h1")))
}

// see waits until an element has a text.
func (b *browser) see(element, text string) {
	b.t.Helper()
	b.do(chromedp.WaitVisible(chromedp.Search(fmt.Sprintf("//%s[contains(., %q)]", element, text))))
}

// press tabs to the first element that matches, and presses Enter.
func (b *browser) press(selector string) {
	b.t.Helper()
	b.tabTo(selector)
	b.do(chromedp.KeyEvent(kb.Enter))
}

func (b *browser) tabTo(selector string) {
	b.t.Helper()
	b.do(chromedp.WaitVisible(chromedp.CSS(selector)))
	for tabs := 0; !inPage[bool](b, fmt.Sprintf("document.activeElement.matches(%q)", selector)); tabs++ {
		if b.do(chromedp.KeyEvent(kb.Tab)); tabs > 100 {
			b.t.Fatalf("the keyboard does not reach %s", selector)
		}
	}
}

// look checks a page in both schemes and widths, and keeps the pictures in $MINION_SCREENSHOTS.
func (b *browser) look(name string) {
	b.t.Helper()
	for _, width := range []int64{390, 1200} {
		for _, scheme := range []string{"dark", "light"} {
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
			expect.NoError(b.t, err)
			b.do(chromedp.EmulateViewport(width, 800))
			if inPage[bool](b, "document.documentElement.scrollWidth > innerWidth") {
				b.t.Errorf("%s is wider than %d pixels", name, width)
			}
			if dir := os.Getenv("MINION_SCREENSHOTS"); dir != "" {
				picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
				expect.NoError(b.t, errors.Join(err, os.WriteFile(fmt.Sprintf("%s/%s-%s-%d.png", dir, name, scheme, width), picture, 0o644)))
			}
		}
	}
	expect.Equal(b.t, name+": fields with no label", inPage[[]string](b,
		`[...document.querySelectorAll("input:not([type=hidden]), select, textarea")].filter(e => !e.labels.length && !e.ariaLabel).map(e => e.name)`), []string{})
}

func (b *browser) signInAsAdministrator() {
	b.t.Helper()
	b.open("/")
	b.look("welcome")
	b.press("a[href='/admin/login']")
	b.tabTo("[name=username]")
	b.look("password")
	b.do(chromedp.KeyEvent("admin" + kb.Tab + adminPassword + kb.Enter))
	b.see("h1", "Status")
}

func TestBrowserOfAnAdministrator(t *testing.T) {
	w := newWorld(t).withDashboard()
	w.price()
	w.Hub.SetLimits(hub.GitHubs)
	w.configure("", `adversarial = "codex"`)
	w.configure("[[repositories]]", `checks = [{ id = "vet", command = ["test", "-s", "cart.go"] }]`)
	w.addPolicy("careful", saying(abi.AdmitRequest, `{"action":"hold","reason":"ask first"}`))
	b := w.serveDashboard().browser()
	b.signInAsAdministrator()
	b.press("a[href^='/admin/ai-policy']")
	b.tabTo("#instructions-operator")
	b.do(chromedp.KeyEvent("Mind the cents." + kb.Tab + kb.Enter))
	b.see("p", "You changed the operator instructions")

	b.open("/admin")
	w.play(model.Script{
		Run: []string{"git log --oneline -2", "sed -i '1i // Prices are in cents.' cart.go"}, Say: "The file now says that prices are in cents.",
		Verdicts: []model.Script{{Blockers: []string{"Say where the rounding happens."}}}, Revisions: []model.Script{{Say: "The file now says that prices are in cents."}},
	})
	w.Hub.Say(w.Pull, w.Stranger, review)
	w.askFix()
	b.press("#waiting a") // it appears with no reload
	b.press("#approve")
	b.see("h1", "published")
	b.see("pre", "+// Prices are in cents.")
	b.see("section", "Say where the rounding happens.")
	b.look("job")
	expect.Contains(t, w.prompt(), "Mind the cents.")

	w.play(model.Script{Run: []string{"git diff --stat HEAD~1", "sleep 600"}})
	w.ask()
	w.ask()
	b.open("/admin")
	b.press("#waiting a[href*='/2?']")
	b.press("#approve")
	b.see("section", "sleep 600")
	for page := range strings.FieldsSeq("actions usage repositories users skills ai-policy policies changes") {
		b.open("/admin/" + page)
		inPage[int](b, `[...document.querySelectorAll("article details")].map(e => e.open = true).length`)
		b.look(page)
	}
	b.open("/admin")
	mend := w.Hub.Inject(hub.Fault{Match: "/notifications", Status: http.StatusUnauthorized})
	b.see("div", "GitHub cannot be polled") // with no reload
	b.look("status")
	mend()
	b.press("#running a")
	b.press("#stop")
	b.see("dd", "confirmed")
	w.expectJobs("published", "stopped/stopped", "held")
	expect.Contains(t, w.run("jobs", "show", "2").stdout.String(), "stop requested by admin")
}

func TestBrowserOfAPerson(t *testing.T) {
	w := newWorld(t).withDashboard()
	w.configure("[admin]", `user_model_choices = { main = [{ model = "gpt-5.5", effort = "low" }] }`)
	w.Hub.Change(func() { w.Pull.Title = hostile + strings.Repeat("W", 200) })
	b := w.serveDashboard().browser()
	held := w.holdModel()
	w.ask()
	await(t, held.arrived, "the call")
	signIn := func(provider string) {
		b.open("/")
		b.press("a[href$='start/" + provider + "']")
		b.press("#writer")
		b.see("h1", "Your jobs")
	}
	signOut := func() {
		b.press("header button")
		b.see("h1", "Sign in")
	}
	signIn("gitlab")
	b.see("p", "Jobs belong to a GitHub account")
	signOut()
	signIn("github")
	b.see("a", "Job 1")
	b.press("nav a[href^='/auth/login']")
	b.press("#link-gitlab")
	b.press("#writer")
	b.see("p", "Your GitLab account is linked")
	b.look("account")
	signOut()
	signIn("gitlab")
	b.look("own-jobs")
	b.press("table a")
	b.press("#stop")
	b.see("h1", "stopped")
	b.see("p", "<img src=x")
	expect.Equal(t, "elements that the title made", inPage[int](b, `document.querySelectorAll("main img, main script").length`), 0)
	b.look("own-job")
	for name, path := range map[string]string{"own-usage": "/user/usage", "preferences": "/auth/preferences", "refusal": "/admin"} {
		b.open(path)
		b.look(name)
	}
	w.expectJobs("stopped/stopped")
}
