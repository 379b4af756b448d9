//go:build linux

package tests

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

// registry serves one package, and returns the command that gets it through the sandbox's proxy.
func registry(t *testing.T) (host, download string, hits *atomic.Int32) {
	hits = &atomic.Int32{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		hits.Add(1)
		_, _ = io.WriteString(w, "genuine\n")
	}))
	t.Cleanup(server.Close)
	host = strings.TrimPrefix(server.URL, "http://")
	return host, fmt.Sprintf(`printf 'GET / HTTP/1.0\r\n\r\n' | socat -,ignoreeof PROXY:127.0.0.1:%s,proxyport=${HTTPS_PROXY##*:} | tail -1`, host), hits
}

func TestSetupFetchesOnceAndEachGetsACopy(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		allowed, download, hits := registry(t)
		_, forbidden, strayHits := registry(t)
		const (
			show  = `echo has=$(cat deps/package $GOPATH/package)`
			spoil = `echo spoilt >deps/package && echo spoilt >$GOPATH/package`
		)
		check := show + ` | grep 'genuine genuine' && ` + spoil
		w.commitToMain(git.Text(".gitignore", "deps/\n"))
		w.configure("[[repositories]]", fmt.Sprintf("allow_hosts = [%q]\nsetup.command = [\"sh\", \"-c\", %q]\n"+
			`checks = [{ id = "one", command = ["sh", "-c", %q] }, { id = "two", command = ["sh", "-c", %[3]q] }]`,
			allowed, fmt.Sprintf(`mkdir deps $GOPATH; %s; %s | tee deps/package >$GOPATH/package; echo $HTTPS_PROXY >deps/proxy; touch litter; echo x >>go.mod`, forbidden, download), check))
		w.play(model.Script{Run: []string{show + "; " + spoil + " && echo wrote=$((1+1)); HTTPS_PROXY=$(cat deps/proxy); " + download + "; echo other >.gitignore"}})
		w.askFix()
		w.once()

		w.expectJobs("published")
		pushed, _ := w.fixOutcome()
		expect.Contains(t, w.outputs()[0], "has=genuine genuine", "wrote=2")
		expect.Equal(t, "the change", w.git(w.Fork, "show", "--format=", "--name-only", pushed), ".gitignore")
		expect.Equal(t, "downloads", [2]int32{hits.Load(), strayHits.Load()}, [2]int32{1, 0})
		expect.Contains(t, w.run("jobs", "tail", "1").stdout.String(), "setup was refused CONNECT 127.0.0.1")
	})
}

func TestSetupThatFailsCostsNothing(t *testing.T) {
	w := newWorld(t)
	w.configure("[[repositories]]", `setup = { command = ["sleep", "60"], timeout = "10ms" }`)
	w.askFix()
	w.once()
	w.expectJobs("failed/setup_failed")
	expect.Equal(t, "calls", w.calls(), 0)
}

func TestCheckWithPostgreSQL(t *testing.T) {
	recipe, err := os.ReadFile("../examples/with-postgres")
	expect.NoError(t, err)
	w := newWorld(t)
	w.commitToMain(git.File{Path: "with-postgres", Mode: git.Executable, Data: recipe})
	w.configure("", "critic_stopping.max_rounds = 2")
	w.configure("[[repositories]]", `checks = [{ id = "schema", command = ["./with-postgres", "psql", "--set=ON_ERROR_STOP=1", "--file=schema.sql"] }]`)
	w.play(model.Script{
		Run:       []string{"echo 'create table carts (id nonsense);' >schema.sql"},
		Revisions: []model.Script{{Run: []string{"echo 'create table carts (id integer);' >schema.sql"}}},
	})
	w.askFix()
	w.once()
	expect.Contains(t, w.run("jobs", "tail", "1").stdout.String(), `type "nonsense" does not exist`, "check schema passed")
	w.expectJobs("published")
}
