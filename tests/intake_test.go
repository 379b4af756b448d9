//go:build linux

package tests

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
)

func TestWebhookIsOnlyAHint(t *testing.T) {
	w := newWorld(t)
	const secret = "an-invented-secret"
	w.configure("", "poll_interval_seconds = 3600")
	w.configure("[webhook]", fmt.Sprintf("listen = \"127.0.0.1:0\"\nsecret = %q", secret))
	swept := w.newHold()
	swept.release()
	w.Hub.Inject(hub.Fault{Match: "^GET .*/pulls/2/reviews$", Times: 1, Before: swept.keep})
	service := w.start("serve")
	service.awaitLog("serving")
	await(t, swept.arrived, "the end of the first sweep")
	address := regexp.MustCompile(`url=(\S+/webhook)`).FindStringSubmatch(service.stderr.String())[1]
	deliver := func(body, key string) int {
		mac := hmac.New(sha256.New, []byte(key))
		mac.Write([]byte(body))
		r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, address, strings.NewReader(body))
		expect.NoError(t, err)
		r.Header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
		resp, err := http.DefaultClient.Do(r)
		expect.NoError(t, err)
		defer resp.Body.Close()
		return resp.StatusCode
	}
	// It claims a command that nobody has posted.
	const event = `{"repository":{"id":1001},"issue":{"number":1},"comment":{"id":1,"body":"@minion-bot fix","user":{"id":7,"login":"writer"}}}`
	asked := w.Hub.Say(w.Issue, w.Writer, "@minion-bot audit")

	expect.Equal(t, "signed with another secret", deliver(event, ""), http.StatusUnauthorized)
	expect.Equal(t, "not JSON", deliver("{", secret), http.StatusAccepted)
	expect.Equal(t, "another repository", deliver(strings.Replace(event, "1001", "5", 1), secret), http.StatusAccepted)
	expect.Equal(t, "reactions before a hint", w.reactions(asked), 0)
	for _, body := range []string{"payload=" + url.QueryEscape(event), event} {
		expect.Equal(t, "a hint", deliver(body, secret), http.StatusAccepted)
		service.awaitLog("state=published")
	}

	w.expectJobs("published")
	expect.Equal(t, "the command", w.jobs()[0].Command, "audit")
	expect.Equal(t, "polls", w.hits("GET", "/notifications"), 1)
}

func TestInvitationsAndConfigShow(t *testing.T) {
	w := newWorld(t)
	w.configure("", "invitation_owners = [\"acme\"]\ninvitation_owner_ids = { acme = 77 }")
	w.configure("[[repositories]]", "deny_all_actors = true")
	file, owner := w.read("minion.toml"), w.Repository.Owner
	for _, i := range []hub.Invitation{
		{Repository: w.Hub.AddBare(2000, owner, "gadgets"), Role: "write"}, {Repository: w.Hub.AddBare(2001, owner, "to-read"), Role: "read"},
		{Repository: w.Hub.AddBare(2002, owner, "expired"), Role: "write", Expired: true}, {Repository: w.Hub.AddBare(2003, w.Stranger, "spam"), Role: "admin"},
		{Repository: w.Repository, Role: "write"},
	} {
		i.Invitee = w.Bot
		w.Hub.Invite(i)
	}
	w.ask()
	mend := w.Hub.Inject(hub.Fault{Match: "invitations$", Status: http.StatusOK, Body: "[]"})
	w.once()
	w.run("store", "backup", w.Dir+"/before")
	mend()
	expect.NoError(t, os.RemoveAll(filepath.Join(w.Dir, "var"))) // or the next check would be in 15 minutes
	w.once()
	w.run("store", "restore", w.Dir+"/before") // which keeps what has been added since

	w.expectJobs() // the invitation has not widened the file's repository
	expect.Equal(t, "unanswered", w.Hub.Invited(), []string{"acme/expired"})
	expect.Equal(t, "declined", w.hits("DELETE", ""), 1)
	expect.Equal(t, "the file", w.read("minion.toml"), file)
	w.env = []string{"ANTHROPIC_API_KEY=hunter2-hunter2"}
	shown := regexp.MustCompile(` +`).ReplaceAllString(w.run("config", "show").stdout.String(), " ")
	expect.Contains(t, shown, `repositories[1].name = "acme/gadgets" # invitation`, `invitation_owners = ["acme"] # `+w.Config+":1\n", "max_open_jobs = 1000 # default")
	expect.Lacks(t, shown, "to-read", "spam", "hunter2", w.Bot.Token, w.Model.Key)

	w.reconfigure("invitation_owners = [\"acme\"]\ninvitation_owner_ids = { acme = 77 }", "")
	expect.Lacks(t, fmt.Sprintf("%s", decode[[]engine.Setting](t, w.run("config", "show", "--json").stdout.String())), "gadgets")
}
