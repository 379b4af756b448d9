//go:build linux

package tests

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/expect/wat"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
	"github.com/minion-appliance/minion/internal/rehearsal/signin"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

const (
	adminPassword = "correct horse battery"
	hostile       = "<img src=x onerror=alert(1)><script>alert(2)</script>\x1b[2J\u202e"
)

var adminHash = sync.OnceValues(func() (string, error) { return engine.HashPassword(adminPassword) })

// A dashboard is a world whose service is running with one.
type dashboard struct {
	*world
	service *process
	url     string
}

func (w *world) withDashboard() *world {
	hash, err := adminHash()
	expect.NoError(w.t, err)
	w.write("minion.toml", w.read("minion.toml")+w.Dashboard("127.0.0.1:0", hash))
	return w
}

func (w *world) serveDashboard() *dashboard {
	w.t.Helper()
	service := w.start("serve")
	service.awaitLog("serving")
	return &dashboard{w, service, regexp.MustCompile(`dashboard is up.* url=(\S+)/`).FindStringSubmatch(service.stderr.String())[1]}
}

// finish has the writer give a command, and waits for its job.
func (d *dashboard) finish(id string, thread *hub.Thread, command string) {
	d.t.Helper()
	d.Hub.Say(thread, d.Writer, "@minion-bot "+command)
	d.service.awaitLog("job=" + id)
	d.run("jobs", "tail", id)
}

// A client keeps cookies, and follows no redirect.
type client struct {
	*dashboard
	http   http.Client
	header http.Header
	csrf   string
}

type answer struct {
	status         int
	body, location string
}

func (d *dashboard) nobody() *client {
	jar, err := cookiejar.New(nil)
	expect.NoError(d.t, err)
	return &client{dashboard: d, header: http.Header{}, http: http.Client{Jar: jar, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}}
}

func (c *client) send(method, address string, body io.Reader) answer {
	c.t.Helper()
	if strings.HasPrefix(address, "/") {
		address = c.url + address
	}
	r, err := http.NewRequestWithContext(c.t.Context(), method, address, body)
	expect.NoError(c.t, err)
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	maps.Copy(r.Header, c.header)
	r.Host = c.header.Get("Host")
	resp, err := c.http.Do(r)
	expect.NoError(c.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	expect.NoError(c.t, err)
	if found := regexp.MustCompile(`name="csrf" value="(\w+)"`).FindSubmatch(text); found != nil {
		c.csrf = string(found[1])
	}
	return answer{resp.StatusCode, string(text), resp.Header.Get("Location")}
}

func (c *client) get(address string) answer { return c.send("GET", address, nil) }

func (c *client) post(address, form string) answer {
	return c.send("POST", address, strings.NewReader(form+"&csrf="+c.csrf))
}

// edit posts a form that must be taken.
func (c *client) edit(address, form string) {
	c.t.Helper()
	if a := c.post(address, form); a.status != http.StatusSeeOther {
		c.t.Fatalf("%s %s: %d %s", address, form, a.status, a.body)
	}
}

func (c *client) tryPassword(password string) int {
	return c.post("/admin/login", "username=admin&password="+url.QueryEscape(password)).status
}

func (d *dashboard) administrator() *client {
	d.t.Helper()
	c := d.nobody()
	expect.Equal(d.t, "the sign-in", c.tryPassword(adminPassword), http.StatusSeeOther)
	c.get("/admin")
	return c
}

// callback goes as far as the provider's redirect, and returns where that leads.
func (c *client) callback(provider string, user *hub.User) string {
	return c.get(c.get("/auth/start/"+provider).location + "&login=" + user.Login).location
}

func (d *dashboard) person(user *hub.User) *client {
	d.t.Helper()
	c := d.nobody()
	expect.Equal(d.t, "the sign-in", c.get(c.callback("github", user)).status, http.StatusSeeOther)
	c.get("/auth/login")
	return c
}

func (c *client) cookies() []*http.Cookie {
	address, _ := url.Parse(c.url)
	return c.http.Jar.Cookies(address)
}

func TestEveryRouteAsEveryone(t *testing.T) {
	d := newWorld(t).withDashboard().serveDashboard()
	d.Hub.Change(func() { d.Pull.Title = hostile })
	d.play(model.Script{Run: []string{"echo '" + hostile + "'"}, Say: "Private. " + hostile, Findings: []model.Finding{onLine(22, hostile)}})
	d.finish("1", d.Pull, "review")

	// The statuses for nobody, a person who did not ask for job 1, the one who did, and an administrator.
	public, forPeople, forAdministrators := [4]int{200, 200, 200, 200}, [4]int{303, 200, 200, 403}, [4]int{303, 403, 403, 200}
	refusedEdit, lateOrder := [4]int{401, 403, 403, 400}, [4]int{401, 403, 403, 409}
	noPatch := [4]int{303, 403, 403, 404}
	want := map[string][4]int{
		"GET /{$}": {200, 303, 303, 303}, "GET /assets/{file}": public, "GET /healthz": public, "GET /readyz": public,
		"GET /metrics": {403, 403, 403, 200}, "GET /admin/actions/{id}/diff": noPatch, "GET /admin/actions/{id}/files/{number}": noPatch,
		"GET /admin/login": public, "POST /admin/login": {401, 401, 401, 401}, "GET /auth/login": public, "GET /auth/start/{provider}": {303, 303, 303, 303},
		"GET /auth/github/callback": {400, 400, 400, 400}, "GET /auth/gitlab/callback": {400, 400, 400, 400}, "POST /logout": {303, 303, 303, 303},
		"POST /auth/link/{provider}": {401, 200, 200, 403}, "POST /auth/unlink": {401, 303, 303, 403}, "POST /auth/preferences": {401, 303, 303, 403},
		"GET /auth/actions": forPeople, "GET /auth/preferences": forPeople, "GET /user/usage": forPeople,
		"GET /auth/actions/{id}": {303, 404, 200, 403}, "POST /auth/actions/{id}/stop": {401, 404, 409, 403},
		"GET /admin/{$}": {303, 403, 403, 303}, "POST /admin/github": {401, 403, 403, 303}, "GET /admin/actions/{id}/report/{file}": {401, 403, 403, 404},
		"GET /admin/usage.json": {401, 403, 403, 200}, "GET /admin/usage.csv": {401, 403, 403, 200},
		"POST /admin/actions/{id}/stop": lateOrder, "POST /admin/actions/{id}/approve": lateOrder, "POST /admin/actions/{id}/publish": lateOrder,
		"POST /admin/repositories": refusedEdit, "POST /admin/ai-policy": refusedEdit, "POST /admin/policies": refusedEdit,
		"POST /admin/users": {401, 403, 403, 422}, "POST /admin/skills": {401, 403, 403, 422},
	}
	for page := range strings.FieldsSeq("- /actions /actions/{id} /actions/{id}/log /usage /repositories /users /skills /ai-policy /policies /changes") {
		want["GET /admin"+strings.TrimPrefix(page, "-")] = forAdministrators
	}
	source, err := os.ReadFile("../engine/internal/web/routes.go")
	expect.NoError(t, err)
	routes := regexp.MustCompile(`\{"((GET|POST) (/[^"]*))"`).FindAllStringSubmatch(string(source), -1)
	expect.Equal(t, "routes", len(routes), len(want))
	out := slices.IndexFunc(routes, func(r []string) bool { return r[3] == "/logout" })
	routes = slices.Concat(routes[:out], routes[out+1:], routes[out:out+1])

	clients := []*client{d.nobody(), d.person(d.Reader), d.person(d.Writer), d.administrator()}
	fill := strings.NewReplacer("{$}", "", "{file}", "style.css", "{provider}", "gitlab", "{id}", "1", "{number}", "1")
	for _, route := range routes {
		var got [4]int
		for i, c := range clients {
			method, path := route[2], fill.Replace(route[3])
			if method == "POST" && i > 0 && path != "/admin/login" {
				expect.Equal(t, route[1]+" with no token", c.send(method, path, strings.NewReader("do=add")).status, 403)
			}
			for name, status := range map[string]int{"Host": 421, "Origin": 403} {
				if c.header.Set(name, map[string]string{"Origin": "https://"}[name]+"attacker.example"); method == "POST" || name == "Host" {
					expect.Equal(t, route[1]+" with a foreign "+name, c.send(method, path, strings.NewReader("csrf="+c.csrf)).status, status)
				}
				c.header.Del(name)
			}
			a := c.send(method, path, strings.NewReader("csrf="+c.csrf))
			got[i] = a.status
			if expect.Lacks(t, a.body, "\x1b", "\u202e", d.Bot.Token, d.Model.Key); !strings.HasSuffix(path, "/log") { // that is plain text
				expect.Lacks(t, a.body, "<img src=x", "<script>alert")
			}
			if i < 3 {
				expect.Lacks(t, a.body, "Private.")
			} else if path == "/admin/actions/1" {
				expect.Contains(t, a.body, "Private. &lt;img")
			}
			if i < 2 {
				expect.Lacks(t, a.body, "acme/widgets")
			}
		}
		expect.Equal(t, route[1], got, want[route[1]])
	}
	expect.Equal(t, "after signing out", clients[3].get("/admin").status, 303)
	expect.Contains(t, d.administrator().get("/metrics").body, `minion_jobs_ended_total{reason="posted",state="published"} 1`, `kind="output"`)
	for _, verb := range []string{"show", "tail"} {
		expect.Lacks(t, d.run("jobs", verb, "1").stdout.String(), "\x1b", "\u202e")
	}

	writer := d.person(d.Writer)
	expect.Contains(t, writer.get("/auth/actions").body+writer.get("/user/usage").body, "acme/widgets#2", "<td>acme/widgets</td>")
	d.Hub.Change(func() {
		d.Repository.Private = true
		delete(d.Repository.Roles, d.Writer)
	})
	expect.Lacks(t, writer.get("/auth/actions").body+writer.get("/user/usage").body+writer.get("/auth/actions/1").body, "acme/widgets")
}

func TestSignInsThatAreNotTaken(t *testing.T) {
	w := newWorld(t).withDashboard()
	var spoil atomic.Pointer[func(*signin.Claims)]
	w.SignIn.Tamper = func(c *signin.Claims) { (*spoil.Load())(c) }
	d := w.serveDashboard()
	admin := d.administrator()

	// A cookie that the browser came with is never the session's.
	planter, victim := d.person(d.Stranger), d.nobody()
	address, _ := url.Parse(d.url)
	victim.http.Jar.SetCookies(address, planter.cookies())
	victim.tryPassword(adminPassword)
	expect.Equal(t, "victim and planter", []int{victim.get("/admin").status, planter.get("/admin").status}, []int{200, 303})

	expect.Equal(t, "another browser's callback", d.nobody().get(d.nobody().callback("github", d.Stranger)).status, 400)
	for name, f := range map[string]func(*signin.Claims){
		"issuer": func(c *signin.Claims) { c.Issuer += "x" }, "audience": func(c *signin.Claims) { c.Audience = "other" },
		"nonce": func(c *signin.Claims) { c.Nonce = "other" }, "time": func(c *signin.Claims) { c.Expires = 1 },
	} {
		spoil.Store(&f)
		c := d.nobody()
		expect.Equal(t, "an ID token with the wrong "+name, c.get(c.callback("gitlab", d.Writer)).status, 502)
	}

	first := d.person(d.Reader)
	for range 8 {
		d.person(d.Reader)
	}
	expect.Equal(t, "the oldest of nine sessions, and the administrator's", []int{first.get("/auth/actions").status, admin.get("/admin").status}, []int{303, 200})

	flooder, statuses := d.nobody(), map[int]int{}
	for statuses[429] == 0 && statuses[401] < 100 {
		statuses[flooder.tryPassword("a guess")]++
	}
	if statuses[401] < 10 || statuses[401] > 15 { // one more is allowed every half minute
		t.Errorf("a flood got %v, want ten tries", statuses)
	}
	expect.Equal(t, "a browser that has signed in before", admin.tryPassword(adminPassword), 303)
	expect.Lacks(t, d.service.stderr.String(), "a guess", adminPassword, signin.ClientSecret)
}

func TestEditsHoldForNewJobsAndAcrossRestarts(t *testing.T) {
	w := newWorld(t).withDashboard()
	w.configure("[admin]", `user_model_choices = { main = [{ model = "gpt-5.5", effort = "low" }] }`)
	d := w.serveDashboard()
	admin, repository := d.administrator(), fmt.Sprint("repository=", d.Repository.ID)
	expect.NoError(t, os.Mkdir(d.Dir+"/terse", 0o755))
	d.write("terse/SKILL.md", "---\nname: terse\ndescription: Short.\n---\nSay little.\n")
	admin.edit("/admin/skills", "do=add&command=review&source="+d.Dir+"/terse")
	admin.edit("/admin/ai-policy", "do=instruct&name=operator&text=Mind+the+cents.")
	admin.edit("/admin/repositories", repository+"&do=commands&command=review")
	admin.edit("/admin/users", repository+"&do=add&login=@writer")
	expect.Contains(t, admin.post("/admin/users", repository+"&do=add&login=no-one").body, "GitHub has no account")
	expect.Contains(t, admin.post("/admin/repositories", repository+"&do=commands&command=deploy").body, "does not allow")
	person := d.person(d.Writer)
	person.edit("/auth/preferences", "main=gpt-5.5,low")
	expect.Equal(t, "a model that is not offered", person.post("/auth/preferences", "main=gpt-5.5,high").status, 422)

	expect.Contains(t, admin.upload("signed", "", []byte("no module")).body, "Nothing was changed")
	expect.Equal(t, "the upload", admin.upload("signed", "", wat.Policy(t, saying(abi.RenderReply, textAnswer("Reworded.")))).status, 303)
	expect.Contains(t, admin.get("/admin/changes").body, "<strong>admin</strong>", "admitted writer (ID", "uploaded the policy signed")

	before := d.read("minion.toml")
	d.service.terminate()
	d.service.wait(0)
	d.Hub.Say(d.Issue, d.Writer, "@minion-bot audit")
	d.ask()
	d.once()
	d.expectJobs("published")
	expect.Contains(t, d.prompt()+d.posts(hub.Review)[0].Body, "Say little.", "Mind the cents.", "Reworded.")
	expect.Contains(t, d.read("model.jsonl"), `"model":"gpt-5.5"`, `"effort":"low"`)
	expect.Contains(t, d.run("config", "show").stdout.String()+d.run("skills", "list").stdout.String(), "dashboard", "installed                "+d.Dir+"/terse")
	expect.Equal(t, "the file", d.read("minion.toml"), before)
}

func TestAddedRepositoryAdmitsNobody(t *testing.T) {
	w := newWorld(t)
	rest, listing, _ := strings.Cut(w.read("minion.toml"), "[[repositories]]")
	w.write("minion.toml", rest)
	d := w.withDashboard().serveDashboard()
	admin := d.administrator()
	expect.Contains(t, admin.post("/admin/repositories", "do=add&name=acme/none").body, "cannot see acme/none")
	admin.edit("/admin/repositories", "do=add&name=https://github.com/acme/widgets")
	d.Hub.Advance(2 * time.Second)
	d.ask()
	d.service.awaitLog("ignored")
	expect.Contains(t, admin.get("/admin").body, "<td>writer</td>")
	d.expectJobs()
	admin.edit("/admin/users", fmt.Sprint("do=add&login=writer&repository=", d.Repository.ID))
	d.finish("1", d.Pull, "review")
	d.expectJobs("published")

	// Once the file has listed it, it goes when the file drops it.
	d.service.kill()
	unlisted := d.read("minion.toml")
	d.write("minion.toml", unlisted+"[[repositories]]"+listing)
	d.once()
	d.write("minion.toml", unlisted)
	expect.Lacks(t, d.run("config", "show").stdout.String(), "acme/widgets")
}

func TestHashAsksWithoutEcho(t *testing.T) {
	t.Parallel()
	p, terminal := startOnTerminal(t, command(t, "hash"))
	p.awaitOutput(&p.stdout, "Password")
	_, err := terminal.WriteString(adminPassword + "\r")
	expect.NoError(t, err)
	screen := p.wait(0).stdout.String()
	expect.Contains(t, screen, "$argon2id$v=19$")
	expect.Lacks(t, screen, "horse")
}
