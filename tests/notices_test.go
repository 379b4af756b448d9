//go:build linux

package tests

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"html"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/expect/wat"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

const (
	holding = `{"action":"hold","reason":"ask first"}`
	allowed = `{"action":"allow"}`
)

// text is a page without its escapes.
func (c *client) text(address string) string { return html.UnescapeString(c.get(address).body) }

// awaitPage reloads a page until it has a text, and returns it.
func (c *client) awaitPage(address, want string) string {
	c.t.Helper()
	for giveUp := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		if page := c.text(address); strings.Contains(page, want) {
			return page
		} else if time.Now().After(giveUp) {
			c.t.Fatalf("%s never says %q:\n%s", address, want, page)
		}
	}
}

// opened returns the fields that every form of a page sends, as they are now.
func (c *client) opened(address string) string {
	fields := url.Values{}
	for _, found := range regexp.MustCompile(`name="(page|revision)" value="(\w+)"`).FindAllStringSubmatch(c.get(address).body, -1) {
		fields.Set(found[1], found[2])
	}
	return fields.Encode() + "&"
}

func (c *client) upload(name, settings string, module []byte) answer {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	part, err := form.CreateFormFile("module", "policy.wasm")
	expect.NoError(c.t, err)
	_, err = part.Write(module)
	for field, value := range map[string]string{"do": "upload", "name": name, "settings": settings, "csrf": c.csrf} {
		err = errors.Join(err, form.WriteField(field, value))
	}
	expect.NoError(c.t, errors.Join(err, form.Close()))
	c.header.Set("Content-Type", form.FormDataContentType())
	defer c.header.Del("Content-Type")
	return c.send("POST", "/admin/policies", &body)
}

// expectProblem checks that the status page and monitoring both report a problem that stops requests.
func (c *client) expectProblem(kind, says string) {
	c.t.Helper()
	expect.Lacks(c.t, c.awaitPage("/admin", says), "Requests are being served")
	ready := c.nobody().get("/readyz")
	expect.Equal(c.t, "/readyz", ready.status, http.StatusServiceUnavailable)
	expect.Contains(c.t, ready.body, kind)
	expect.Contains(c.t, c.get("/metrics").body, fmt.Sprintf(`minion_problems{kind=%q} 1`, kind))
}

func TestStatusWhileGitHubFails(t *testing.T) {
	d := newWorld(t).withDashboard().serveDashboard()
	admin := d.administrator()
	admin.awaitPage("/admin", "Requests are being served")
	for status, blame := range map[int]string{503: "GitHub could not be asked", 401: "GitHub did not accept the token"} {
		mend := d.Hub.Inject(hub.Fault{Match: ".", Status: status})
		admin.edit("/admin/github", "")
		expect.Contains(t, admin.text("/admin"), blame)
		admin.expectProblem("github", fmt.Sprint("notifications: ", status))
		expect.Contains(t, admin.text("/admin"), "The last good poll was at")
		mend()
		admin.awaitPage("/admin", "Requests are being served")
		expect.Equal(t, "/readyz", admin.get("/readyz").status, http.StatusOK)
	}
}

func TestStatusOfAFullQueueAndOfThreadsThatAreNotServed(t *testing.T) {
	w := newWorld(t).withDashboard()
	w.configure("", "max_open_jobs = 1")
	w.addPolicy("careful", saying(abi.AdmitRequest, holding))
	d := w.serveDashboard()
	admin := d.administrator()
	d.ask()
	d.ask()
	admin.expectProblem("queue", "Requests wait in acme/widgets#2")

	for _, filter := range []string{"user=@writer", "repo=widgets", "action=Review"} {
		expect.Contains(t, admin.text("/admin?"+filter), "Job 1")
	}
	page := admin.text("/admin?repo=gadgets")
	expect.Contains(t, page, "No running job matches", "1 held for approval")
	expect.Lacks(t, page, "Job 1")

	other := d.Hub.AddBare(4040, d.Stranger, "elsewhere")
	d.Hub.Open(hub.Thread{Repository: other}, d.Stranger, review)
	expect.Contains(t, admin.awaitPage("/admin", "stranger/elsewhere#1"), "the repository is not in the configuration")
}

func TestStatusOfARepositoryThatWasReplaced(t *testing.T) {
	d := newWorld(t).withDashboard().serveDashboard()
	admin := d.administrator()
	d.Hub.Change(func() { d.Repository.ID++ })
	d.ask()
	admin.awaitPage("/admin", "acme/widgets#2: the repository's ID or owner ID does not match its pin")
	admin.expectProblem("repository", "A repository cannot be read") // it is the only one
}

func TestFieldStatusOfAProviderThatRefusesTheKey(t *testing.T) {
	w := newWorld(t).withDashboard()
	w.configure("", "max_concurrent_jobs = 1")
	d := w.serveDashboard()
	admin := d.administrator()
	d.write(regexp.MustCompile(`api_key_file = "(.*?)"`).FindStringSubmatch(d.read("minion.toml"))[1], "sk-not-the-right-key")
	d.ask()
	d.ask()
	admin.expectProblem("provider", "The model provider for codex is refusing requests")
	expect.Contains(t, admin.awaitPage("/admin/actions/2", "is refusing requests"), "401")
	own := d.person(d.Writer).text("/auth/actions/2")
	expect.Contains(t, own, "is refusing requests")
	expect.Lacks(t, own+admin.text("/admin"), "waiting for its turn")
}

func TestFieldStatusOfAnOutageInTheMiddleOfACall(t *testing.T) {
	d := newWorld(t).withDashboard().serveDashboard()
	admin := d.administrator()
	d.play(model.Script{Run: []string{"true"}, Faults: []model.Fault{{Request: 2, Status: 503, RetryAfter: 50}}})
	d.ask()
	admin.awaitPage("/admin", "the request is sent again")
	expect.Equal(t, "/readyz", admin.get("/readyz").body, "provider\n")
	expect.Contains(t, admin.text("/admin"), "The model provider for codex is refusing requests")
	admin.edit("/admin/actions/1/stop", "")
	admin.awaitPage("/admin", "Requests are being served")
}

func TestFieldStatusOfASpentBudget(t *testing.T) {
	w := newWorld(t).withDashboard()
	w.price()
	w.configure("[budget]", "daily_cost = 0.000001")
	d := w.serveDashboard()
	admin := d.administrator()
	d.finish("1", d.Pull, "review")
	admin.expectProblem("budget", "budget.daily_cost")
	expect.Contains(t, admin.text("/admin"), `aria-label="Share of the budget used" value="100"`)
}

func TestFieldStatusWhileDraining(t *testing.T) {
	d := newWorld(t).withDashboard().serveDashboard()
	admin, held := d.administrator(), d.holdModel()
	d.ask()
	await(t, held.arrived, "the call")
	d.service.terminate()
	admin.expectProblem("draining", "minion is shutting down")
}

func TestPoliciesOnTheDashboard(t *testing.T) {
	w := newWorld(t).withDashboard()
	w.addPolicy("hours", saying(abi.AdmitRequest, allowed))
	d := w.serveDashboard()
	admin := d.administrator()

	admin.upload("quota", `{"most": 3}`, wat.Policy(t, saying(abi.AdmitRequest, allowed)))
	admin.upload("quota", "", wat.Policy(t, saying(abi.AdmitRequest, holding)))
	expect.Contains(t, admin.text("/admin/policies"), `"most"`)

	d.write("hours.wasm", string(wat.Policy(t, saying(abi.AdmitRequest, "no answer"))))
	admin.edit("/admin/policies", "do=reload")
	admin.get("/admin/policies") // the notice is shown once
	expect.Contains(t, admin.text("/admin/policies"), "It failed when it was last asked")
	admin.expectProblem("policy", "The policy hours fails")

	d.write("hours.wasm", string(wat.Policy(t, saying(abi.AdmitRequest, allowed))))
	admin.edit("/admin/policies", "do=reload")
	admin.awaitPage("/admin", "Requests are being served")
}

func TestRepeatedAndStalePosts(t *testing.T) {
	w := newWorld(t).withDashboard()
	w.addPolicy("careful", saying(abi.AdmitRequest, holding))
	d := w.serveDashboard()
	admin, repository := d.administrator(), fmt.Sprint("&repository=", d.Repository.ID)
	d.holdModel()
	d.ask()
	admin.awaitPage("/admin", "Job 1")
	expect.NoError(t, os.Mkdir(d.Dir+"/terse", 0o755))
	d.write("terse/SKILL.md", "---\nname: terse\ndescription: Short.\n---\nSay little.\n")
	for _, form := range [][2]string{
		{"/admin/actions/1/approve", ""}, {"/admin/actions/1/stop", ""},
		{"/admin/skills", "do=add&source=" + d.Dir + "/terse"}, {"/admin/skills", "do=remove&source=" + d.Dir + "/terse"},
		{"/admin/users", "do=add&login=writer" + repository}, {"/admin/users", fmt.Sprint("do=remove&id=", d.Writer.ID, repository)},
	} {
		fields := admin.opened("/admin/skills") + form[1]
		first, second := admin.post(form[0], fields), admin.post(form[0], fields)
		expect.Equal(t, form[0]+" "+form[1], []int{first.status, second.status}, []int{303, 303})
	}
	expect.Equal(t, "changes", strings.Count(admin.get("/admin/changes").body, "<strong>admin</strong>"), 4)

	other := d.administrator()
	stale, instruct := other.opened("/admin/ai-policy"), "do=instruct&name=operator&text="
	admin.edit("/admin/ai-policy", admin.opened("/admin/ai-policy")+instruct+"Mind+the+cents.")
	conflict := other.post("/admin/ai-policy", stale+instruct+"Be+brief.")
	expect.Equal(t, "a save over another's", conflict.status, http.StatusConflict)
	expect.Contains(t, conflict.body, "admin changed the operator instructions", "Be brief.")
	other.edit("/admin/ai-policy", stale+"do=everyone&reviews=2") // nobody else has changed that
	other.edit("/admin/ai-policy", other.opened("/admin/ai-policy")+instruct+"Be+brief.")
	expect.Contains(t, admin.text("/admin/changes"), "Mind the cents.", "Be brief.")

	expect.Equal(t, "signing out twice", []int{admin.post("/logout", "").status, admin.post("/logout", "").status}, []int{303, 303})
}

func TestFieldAdmittingNobodyEndsTheOpenJobs(t *testing.T) {
	w := newWorld(t).withDashboard()
	w.configure("", "max_concurrent_jobs = 1")
	w.addPolicy("careful", saying(abi.AdmitRequest, holding))
	d := w.serveDashboard()
	admin, held := d.administrator(), d.holdModel()
	for range 3 {
		d.ask()
	}
	admin.awaitPage("/admin", "Job 3")
	admin.edit("/admin/actions/1/approve", "")
	admin.edit("/admin/actions/2/approve", "")
	await(t, held.arrived, "the call")
	admin.edit("/admin/users", fmt.Sprint("do=nobody&repository=", d.Repository.ID))
	expect.Contains(t, admin.text("/admin/users"), "3 open jobs")
	for _, id := range []string{"1", "2", "3"} {
		admin.awaitPage("/admin/actions/"+id+"/log", "no reply")
	}
	d.expectJobs("stopped/stopped", "stopped/stopped", "stopped/stopped")
	d.tally(1, 0, 0)
}

func TestFieldHeldFixCanBeReadWhole(t *testing.T) {
	w := newWorld(t).withDashboard()
	w.addPolicy("careful", saying(abi.AdmitPublication, holding))
	w.play(model.Script{Run: []string{"seq -f 'package-%060g' 5000 > a.lock", `printf 'rm -r ~\r\n' > zz.sh`}, Say: "Done."})
	d := w.serveDashboard()
	admin := d.administrator()
	d.Hub.Say(d.Issue, d.Writer, "@minion-bot fix\nKeep the lock file sorted.")
	page := admin.awaitPage("/admin/actions/1", "waiting for approval")
	expect.Contains(t, page, "Keep the lock file sorted.", "This diff is cut short", `/files/2"><code>zz.sh`)
	expect.Equal(t, "zz.sh", admin.get("/admin/actions/1/files/2").body, `rm -r ~\u{D}`+"\n")
	expect.Equal(t, "lines of a.lock", strings.Count(admin.get("/admin/actions/1/files/1").body, "\n"), 5000)
	expect.Contains(t, admin.get("/admin/actions/1/diff").body, "005000\n", `+rm -r ~\u{D}`)
}

func TestPersonWhoseAccessCannotBeChecked(t *testing.T) {
	w := newWorld(t).withDashboard()
	w.addPolicy("careful", saying(abi.AdmitRequest, holding))
	d := w.serveDashboard()
	writer := d.person(d.Writer)
	d.ask()
	writer.awaitPage("/auth/actions", "Job 1")
	d.Hub.Inject(hub.Fault{Match: "/repos/", Status: http.StatusServiceUnavailable})
	list, page := writer.text("/auth/actions"), writer.text("/auth/actions/1")
	expect.Contains(t, list, "Job 1", "cannot be checked")
	expect.Contains(t, page, "Stop the job", "cannot be checked")
	expect.Lacks(t, list+page, "acme/widgets", d.Pull.Title)
	writer.edit("/auth/actions/1/stop", "")
	writer.awaitPage("/auth/actions/1", "state stopped")
}

func TestChoicesAndRefusalsOfSignIn(t *testing.T) {
	w := newWorld(t).withDashboard()
	w.configure("[admin]", `user_model_choices = { main = [{ model = "gpt-5.5", effort = "low" }] }`)
	d := w.serveDashboard()
	unlinked := d.nobody()
	unlinked.get(unlinked.callback("gitlab", d.Writer))
	expect.Lacks(t, unlinked.get("/auth/preferences").body, "<select")
	expect.Equal(t, "a choice with no GitHub account", unlinked.post("/auth/preferences", "main=gpt-5.5,low").status, 422)

	for refusal, says := range map[string]string{"access_denied": "was cancelled", "invalid_scope": "invalid_scope"} {
		c := d.nobody()
		callback := regexp.MustCompile(`code=[^&]*`).ReplaceAllString(c.callback("github", d.Writer), "error="+refusal)
		expect.Contains(t, c.text(callback), says)
	}
	d.service.awaitLog("invalid_scope")

	// The state finishes a link, so the cookie that another port may see must not have it.
	provider, err := url.Parse(unlinked.get("/auth/start/github").location)
	expect.NoError(t, err)
	for _, cookie := range unlinked.cookies() {
		payload, _, _ := strings.Cut(cookie.Value, ".")
		decoded, _ := base64.RawURLEncoding.DecodeString(payload) // only the flow's is encoded
		expect.Lacks(t, string(decoded), provider.Query().Get("state"))
	}
}

func TestMetricsNeedATokenOnLoopback(t *testing.T) {
	w := newWorld(t).withDashboard()
	d := w.serveDashboard()
	expect.Equal(t, "with no token set", d.nobody().get("/metrics").status, http.StatusForbidden)
	d.service.kill()
	w.configure("[admin]", `metrics_token = "a-token-for-the-scraper"`)
	scraper := w.serveDashboard().nobody()
	expect.Equal(t, "without the token", scraper.get("/metrics").status, http.StatusForbidden)
	scraper.header.Set("Authorization", "Bearer a-token-for-the-scraper")
	expect.Contains(t, scraper.get("/metrics").body, `minion_problems{kind="github"} 0`)
}
