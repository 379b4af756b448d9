//go:build linux

package tests

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

func TestLoginIsUsedAndHiddenFromTheModel(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		s := w.subscribe()
		expect.Contains(t, w.start("once").wait(2).stderr.String(), "run `minion login "+string(p)+"`")
		w.logIn("good").wait(0)
		w.configure("[[repositories]]", `checks = [{ id = "twice", command = ["test", "-e", "second"] }]`)
		w.play(model.Script{Say: "Done.", Run: []string{
			"touch first; cat ~/.codex/auth.json ~/.claude/.credentials.json /proc/*/root/home/minion/.c*/{auth,.credentials}.json; env",
			"if (exec 3<>/dev/tcp/127.0.0.1/7480); then echo tunnel=open; else echo tunnel=closed; fi",
			`socat TCP-LISTEN:9123,bind=127.0.0.1 SYSTEM:'echo port $((2+2))' & socat -u TCP:127.0.0.1:9123,retry=50,interval=0.1 -`,
			`p=${HTTPS_PROXY#*//}; case $p in *@*) a=,proxyauth=${p%@*} ;; esac; socat - PROXY:127.0.0.1:auth.openai.com:443,proxyport=${p##*:}$a </dev/null; socat - PROXY:127.0.0.1:api.anthropic.com:443,proxyport=${p##*:}$a </dev/null`,
			map[modelapi.Provider]string{modelapi.Codex: "apply_patch $'*** Begin Patch\\n*** Add File: patched\\n+helper=4\\n*** End Patch' && cat patched", modelapi.Claude: "seq 40000"}[p],
			"tail -1 ~/.claude/projects/*/*/tool-results/*",
		}, Revisions: []model.Script{{Run: []string{"touch second"}, Say: "Done."}}})
		s.change(func() { clear(s.hosts) })
		w.askFix()
		expect.Contains(t, w.once().stderr.String(), "there is no token budget")

		w.expectJobs("published")
		outputs := w.outputs()
		expect.Lacks(t, strings.Join(outputs, "\n"), tokenPrefix, "e30.")
		expect.Contains(t, outputs[1], "tunnel=closed")
		expect.Contains(t, outputs[2], "port 4")
		expect.Contains(t, outputs[3], map[modelapi.Provider]string{modelapi.Codex: "blocked", modelapi.Claude: "deny network-outbound"}[p])
		expect.Contains(t, outputs[4]+"\n"+outputs[5], map[modelapi.Provider]string{modelapi.Codex: "helper=4", modelapi.Claude: "\n40000"}[p])
		s.change(func() { expect.Equal(t, "hosts reached", len(s.hosts), 1) })
		each := model.Usage
		j := w.job("1")
		expect.Equal(t, "the second call's usage", j.Calls[1].Usage, modelapi.Usage{Input: 2 * each.Input, CacheRead: 2 * each.CacheRead, Output: 2 * each.Output, Reported: true})
		expect.Equal(t, "tokens", j.TotalTokens, 9*each.Total())
		expect.Contains(t, w.run("jobs", "show", "1").stdout.String(), "CLI-reported")
		kept, err := os.ReadDir(filepath.Join(w.Dir, "var/logins", string(p)))
		expect.NoError(t, err)
		expect.Equal(t, "files beside the login", len(kept)-1, 0)
	})
}

func TestJobsThatRefreshALoginTakeTurns(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		s := w.subscribe()
		w.logIn("good").wait(0)
		s.change(func() { s.access = "expired" })
		w.play(model.Script{Say: "It was " + tokenPrefix + "1"})
		held := w.holdModel()
		w.ask()
		w.ask()
		pass := w.start("once")
		await(t, held.arrived, "the first call")
		waiter := "1"
		if len(w.job("1").Calls) > 0 {
			waiter = "2"
		}
		tail := w.start("jobs", "tail", waiter)
		tail.awaitOutput(&tail.stdout, "waiting for another call that uses the login")
		held.release()
		pass.wait(0)

		w.expectJobs("failed/secret_in_answer", "failed/secret_in_answer") // though the token has been replaced
		s.change(func() {
			expect.Equal(t, "a refresh token was reused", s.reused, false)
			expect.Equal(t, "tokens issued", s.issued, 2)
		})
	})
}

func TestLapsedLoginEmptiesNoQueue(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		s := w.subscribe()
		w.logIn("good").wait(0)
		s.change(func() { s.revoked = true })
		expect.Contains(t, w.logIn("wrong").wait(1).stderr.String(), "nothing was changed")
		w.ask()
		w.once()
		w.expectJobs("queued")
		expect.Contains(t, w.job("1").Cause, "run `minion login "+string(p)+"`")

		s.change(func() { s.revoked, s.quotes = false, true })
		w.logIn("good").wait(0)
		expect.Lacks(t, w.once().stderr.String()+w.run("jobs", "show", "1").stdout.String(), "e30.")

		s.change(func() { s.quotes = false })
		authority := w.read("authority.pem")
		w.trustedCertificate() // another's
		w.once()
		expect.Contains(t, w.job("1").Cause, "did not get through")

		w.write("authority.pem", authority)
		w.once()
		w.expectJobs("published")
	})
}

func TestJobAcceptedUnderALoginHasABudgetUnderAKey(t *testing.T) {
	w := newWorld(t)
	withKey, s := w.read("minion.toml"), w.subscribe()
	w.logIn("good").wait(0)
	s.change(func() { s.revoked = true })
	w.play(model.Script{Run: []string{"true"}})
	w.ask()
	w.once()
	w.write("minion.toml", withKey+"\n[budget]\njob_tokens = 100\n")
	w.once()
	w.expectJobs("failed/budget")
}

func TestLoginRefusesWhatNeedsTheBroker(t *testing.T) {
	w := newWorld(t)
	w.subscribe()
	w.addPolicy("guard", saying(abi.AdmitToolCall, `{"action":"allow"}`))
	expect.Contains(t, w.start("check").wait(2).stdout.String(), "the broker cannot see tool calls", "saw neither the login nor the tunnel")
	expect.Contains(t, w.start("login", "codex", "--role", "critic").wait(2).stderr.String(), "[critic_settings]")
}

func TestEachRoleHasItsOwnAccount(t *testing.T) {
	w := newWorld(t)
	key := "the-critics-key-" + rand.Text()
	var asked atomic.Int32
	gateway := httptest.NewServer(&model.Model{Key: key, Script: func() (model.Script, error) { return model.Script{}, nil }, Observe: func(*http.Request, []byte) { asked.Add(1) }})
	defer gateway.Close()
	w.configure("", fmt.Sprintf("adversarial = \"codex\"\ncritic_settings = { base_url = %q, api_key = %q, model = \"local-model\", unlisted_model = true }", gateway.URL+"/v1", key))
	w.ask()
	w.once()
	w.expectJobs("published")
	expect.Equal(t, "requests of the main model and of the critic", [2]int{len(w.modelRequests()), int(asked.Load())}, [2]int{1, 1})
}
