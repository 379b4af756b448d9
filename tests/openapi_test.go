//go:build linux

package tests

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/gorillamux"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

func loadDescription(t *testing.T) routers.Router {
	t.Helper()
	path := os.Getenv("MINION_GITHUB_OPENAPI")
	if path == "" {
		t.Skip("MINION_GITHUB_OPENAPI does not name a copy of GitHub's OpenAPI description")
	}
	description, err := openapi3.NewLoader().LoadFromFile(path)
	expect.NoError(t, err)
	description.Servers = nil
	// GitHub sends null in these places, though its description says otherwise.
	schemas := description.Components.Schemas
	schemas["thread"].Value.Properties["subject"].Value.Properties["latest_comment_url"].Value.Nullable = true
	for name, property := range schemas["pull-request"].Value.Properties["head"].Value.Properties {
		if name != "ref" && name != "sha" {
			nullable := *property.Value
			nullable.Nullable, property.Value = true, &nullable
		}
	}
	router, err := gorillamux.NewRouter(description)
	expect.NoError(t, err)
	return router
}

// conforms holds an exchange against the description, and refuses what the
// validator lets pass: parameters and top-level fields that are not described.
func conforms(t *testing.T, router routers.Router, e hub.Exchange) error {
	r := e.Request.Clone(t.Context())
	r.Body = io.NopCloser(bytes.NewReader(e.Sent))
	r.URL.RawPath = strings.Replace(r.URL.RawPath, "/repositories/1001", repoPath, 1)
	r.URL.Path = regexp.MustCompile(`^/repositories/1001`).ReplaceAllString(r.URL.Path, repoPath)
	route, parameters, err := router.FindRoute(r)
	if err != nil {
		return err
	}
	for name := range r.URL.Query() {
		if route.Operation.Parameters.GetByInAndName("query", name) == nil {
			return fmt.Errorf("the parameter %s is not described", name)
		}
	}
	if len(e.Sent) > 0 {
		for name := range decode[fields](t, string(e.Sent)) {
			if route.Operation.RequestBody.Value.Content.Get("application/json").Schema.Value.Properties[name] == nil {
				return fmt.Errorf("the field %s is not described", name)
			}
		}
	}
	options := &openapi3filter.Options{IncludeResponseStatus: true, SkipSettingDefaults: true, MultiError: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}
	options.WithCustomSchemaErrorFunc(func(err *openapi3.SchemaError) string { return fmt.Sprint(err.JSONPointer(), err.Reason) })
	request := &openapi3filter.RequestValidationInput{Request: r, PathParams: parameters, Route: route, Options: options}
	if err := openapi3filter.ValidateRequest(t.Context(), request); err != nil {
		return err
	}
	return openapi3filter.ValidateResponse(t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: request, Status: e.Response.Code, Header: e.Response.Header(),
		Body: io.NopCloser(bytes.NewReader(e.Response.Body.Bytes())), Options: options,
	})
}

func TestEveryExchangeMatchesGitHubsDescription(t *testing.T) {
	router := loadDescription(t)
	w := newWorld(t)
	var mu sync.Mutex
	unused := hub.Routes()
	w.Hub.Observe(func(e hub.Exchange) {
		mu.Lock()
		defer mu.Unlock()
		if e.Response.Code < http.StatusMultipleChoices || e.Response.Code == http.StatusFound {
			unused = slices.DeleteFunc(unused, func(route string) bool { return route == e.Route })
		}
		if path := e.Request.URL.Path; path == "/graphql" || strings.Contains(path, ".git/") || strings.HasPrefix(path, hub.LogsPath) {
			return // none is REST
		}
		if err := conforms(t, router, e); err != nil {
			t.Errorf("%s %s by %s: %.1500v", e.Request.Method, e.Request.URL, e.Login, err)
		}
	})

	actAsPeople(w)
	w.Hub.Invite(hub.Invitation{Repository: w.Repository, Invitee: w.Bot, Role: "admin"})
	w.Hub.Invite(hub.Invitation{Repository: w.Hub.AddBare(2000, w.Stranger, "spam"), Invitee: w.Bot, Role: "write"})
	ranged := onLine(22, "A range")
	ranged.StartLine = new(20)
	w.play(model.Script{Findings: []model.Finding{ranged}, Tools: []model.ToolUse{{Name: "failed_checks"}}})
	w.Hub.AddCheck(w.Repository, hub.Check{Commit: w.Pull.Head, Name: "lint", Conclusion: "failure", IsStatus: true})
	w.commitToMain(git.Text(".github/workflows/ci.yml", ""))
	w.Hub.Change(func() {
		w.Repository.Private, w.Fork.Private, w.Repository.Roles[w.Bot], w.Bot.Scopes = true, true, "admin", "repo"
		w.Repository.Rulesets = []hub.Ruleset{{Enforcement: "active", Bypass: "never"}}
	})
	expect.Contains(t, w.start("check").wait(2).stdout.String(), "lacks the workflow files")
	start(t, command(t, "init", "--api-url", w.APIURL, "--token-file", w.Dir+"/github-token", "--repo", "acme/widgets", "--actor", "writer", "--fork")).wait(0)
	w.once()

	w.expectJobs("refused/wrong_thread", "published", "published", "published")
	status, _ := rest(t, w.APIURL, w.Writer.Token, "POST", repoPath+"/pulls/2/reviews",
		fields{"event": "COMMENT", "body": "x", "comments": []fields{{"path": "cart.go", "line": 2, "body": "Outside."}}})
	expect.Equal(t, "status for a line outside the diff", status, 422)
	mu.Lock()
	defer mu.Unlock()
	expect.Equal(t, "routes that were not held against the description", fmt.Sprint(unused), "[]")
}

// actAsPeople uses every route that minion does not, and leaves it four commands.
func actAsPeople(w *world) {
	do := func(method, path string, body fields, ids ...any) int64 {
		return w.api(w.Writer, method, repoPath+fmt.Sprintf(path, ids...), body)
	}
	eyes, line := fields{"content": "eyes"}, fields{"path": "cart.go", "line": 22, "commit_id": w.Pull.Head, "body": "Hm."}
	gone := w.Hub.AddUser(12, "gone")
	for range 101 {
		w.Hub.Say(w.Pull, gone, "A page of chatter.")
	}
	w.Hub.Change(func() { gone.Deleted, w.Pull.HeadRepository = true, nil })

	do("POST", "/issues", fields{"title": "New", "labels": []string{"bug"}})
	do("PATCH", "/issues/3", fields{"state": "closed"})
	do("POST", "/pulls", fields{"title": "New", "head": "discounts", "base": "main"})
	do("PATCH", "/pulls/4", fields{"body": "Edited."})
	do("POST", "/issues/1/reactions", eyes)
	comment, lineComment := do("POST", "/issues/1/comments", fields{"body": "Hm."}), do("POST", "/pulls/2/comments", line)
	do("POST", "/pulls/2/comments/%d/replies", fields{"body": "Indeed."}, lineComment)
	do("POST", "/check-runs", fields{"name": "test", "head_sha": w.Pull.Head, "conclusion": "failure", "output": fields{"title": "", "summary": "", "text": "FAIL"}})
	draft := do("POST", "/pulls/2/reviews", fields{"body": "Hm.", "comments": []fields{{"path": "cart.go", "line": 22, "body": review}}})
	do("GET", "/pulls/2/reviews/%d", nil, draft)
	do("PUT", "/pulls/2/reviews/%d", fields{"body": "Edited."}, draft)
	do("POST", "/pulls/2/reviews/%d/events", fields{"event": "COMMENT"}, draft)
	do("GET", "/pulls/2/reviews/%d/comments", nil, draft)
	for _, list := range []string{"/issues?state=all", "/issues/comments", "/pulls/comments", "/issues/1/reactions"} {
		do("GET", "%s", nil, list)
	}
	for collection, id := range map[string]int64{"issues": comment, "pulls": lineComment} {
		do("POST", "/%s/comments/%d/reactions", eyes, collection, id)
		do("GET", "/%s/comments/%d/reactions", nil, collection, id)
		do("PATCH", "/%s/comments/%d", fields{"body": "Edited."}, collection, id)
		do("GET", "/%s/comments/%d", nil, collection, id)
		do("DELETE", "/%s/comments/%d", nil, collection, id)
	}
	w.api(w.Bot, "POST", repoPath+"/pulls/2/reviews", fields{"body": "Left over."})
	w.api(w.Bot, "GET", "/repos/minion-bot/widgets", nil)
	do("POST", "/issues/1/comments", fields{"body": review})
	do("POST", "/issues/2/comments", fields{"body": review})
	do("POST", "/pulls/2/reviews", fields{"event": "COMMENT", "body": review})
}
