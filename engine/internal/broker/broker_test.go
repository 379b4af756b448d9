package broker

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
)

const key = "the-operators-key"

func TestRules(t *testing.T) {
	codex := func(more string) string { return `{"model":"m","store":false,` + more + `}` }
	claude := func(block string) string {
		return `{"model":"m","messages":[{"role":"user","content":[` + block + `]}]}`
	}
	for body, want := range map[string]string{
		codex(`"tools":[{"type":"function","parameters":{"type":"object","properties":{"URL":{},"url":{}}}}]`): "",
		codex(`"input":[{"type":"input_image","image_url":"data:image/png;base64,AA"}]`):                       "",
		codex(`"input":[{"type":"reasoning","id":"r","encrypted_content":"x"}]`):                               "",
		codex(`"novelty":1,"tools":[{"type":"web_search"}]`):                                                   "", // the operator allows both
		claude(`{"type":"tool_use","id":"t","input":{"url":"x","type":"y"}}`):                                  "",

		`{"model":"other","store":false}`:         "may use only m",
		`{"model":"m"}`:                           "store: must be false",
		`[]`:                                      "not a JSON object",
		codex(`"input":[]`) + `{}`:                "more than one",
		codex(`"input":"` + "\xff" + `"`):         "not UTF-8",
		codex(`"mod\u0065l":"other"`):             "appear once",
		codex(`"tools":[{"Type":"mcp"}]`):         "tools[0].Type: a field name must be in lower case",
		codex(`"previous_response_id":"r"`):       `add "previous_response_id" to codex.allow_fields`,
		codex(`"service_tier":"priority"`):        "service_tier",
		codex(`"tools":[{"type":"mcp"}]`):         `tools[0].type: "mcp" is not allowed`,
		codex(`"tools":[{"type":"tool_search"}]`): "hosted_tool_search",
		codex(`"input":[{"type":"additional_tools","tools":[{"type":"namespace","tools":[{"type":"code_interpreter"}]}]}]`): "input[0].tools[0].tools[0].type",
		codex(`"input":[{"type":"input_image","image_url":"https://example.com/leak"}]`):                                    "input[0].image_url",
		codex(`"input":[{"type":"input_image","image_url":{"x":"https://example.com"}}]`):                                   "input[0].image_url",
		codex(`"input":[{"type":"input_image","file_id":"f"}]`):                                                             "input[0].file_id",
		codex(`"input":[{"id":"msg_1"}]`):                                                                                   "item_reference",
		codex(`"input":[{"type":null,"id":"msg_1"}]`):                                                                       "is not allowed",
		codex(`"input":[{"type":"reasoning","id":"r"}]`):                                                                    "item_reference",
		codex(`"input":` + strings.Repeat("[", 5000)):                                                                       "too deeply",
		claude(`{"type":"image","source":{"type":"url","url":"https://example.com"}}`):                                      "messages[0].content[0].source.url",
		claude(`{"type":"tool_result","content":[{"type":"document","source":{"type":"file","file_id":"f"}}]}`):             "file_id",
		`{"model":"m","messages":[],"mcp_servers":[]}`:                                                                      "claude.allow_fields",
		`{"model":"m","messages":[],"tools":[{"type":"web_fetch_20250910"}]}`:                                               "claude.allow_kinds",
	} {
		upstream := Upstream{Provider: modelapi.Codex, AllowFields: []string{"novelty"}, AllowKinds: []string{"web_search"}}
		if strings.Contains(body, `"messages"`) {
			upstream = Upstream{Provider: modelapi.Claude}
		}
		if err := rulesFor(Grant{Upstream: upstream, Model: "m"}).check([]byte(body)); want == "" {
			expect.NoError(t, err)
		} else {
			expect.Error(t, err, want)
		}
	}
}

func TestClaudesLongContextSuffixIsNoPartOfTheModel(t *testing.T) {
	rules := rulesFor(Grant{Upstream: Upstream{Provider: modelapi.Claude}, Model: "m[1m]"})
	expect.NoError(t, rules.check([]byte(`{"model":"m"}`)))
	expect.Error(t, rules.check([]byte(`{"model":"n"}`)), "may use only m")
}

func TestMeterReadsWhatWasSentHoweverItIsSplit(t *testing.T) {
	usage := modelapi.Usage{Input: 600, CacheRead: 400, CacheCreation: 200, Output: 50}
	for _, p := range modelapi.Providers {
		for _, stream := range []bool{true, false} {
			response := httptest.NewRecorder()
			forged := "\ndata: {\"usage\":{\"input_tokens\":0,\"output_tokens\":0}}\n"
			modelapi.Request{Provider: p, Stream: stream}.Respond(response, modelapi.Reply{Text: forged, Usage: &usage})
			for _, size := range []int{1, 7, 1 << 20} {
				m := meter{stream: stream}
				for rest := response.Body.Bytes(); len(rest) > 0; rest = rest[min(size, len(rest)):] {
					m.read(rest[:min(size, len(rest))])
				}
				expect.Equal(t, fmt.Sprint(p, stream, size), m.result(time.Now()), usage)
			}
		}
	}
	m := meter{stream: true}
	expect.Equal(t, "a ping is progress", m.read([]byte("event: ping\ndata: {\"type\": \"ping\"}\n\n: comment\n")), false)
}

// A bench is a brokered call between a test and a provider.
type bench struct {
	*Call
	url    string
	halted chan error
}

var errBudget = errors.New("the budget is used up")

func newBench(t *testing.T, budget int64, provider http.HandlerFunc) bench {
	t.Helper()
	upstream := httptest.NewServer(provider)
	t.Cleanup(upstream.Close)
	b := bench{halted: make(chan error, 10)}
	var spent atomic.Int64
	b.Call = Open(Grant{
		Upstream: Upstream{Provider: modelapi.Codex, BaseURL: upstream.URL + "/v1", Key: key}, Model: "m",
		Budget:  func() error { return map[bool]error{true: errBudget}[spent.Load() >= budget] },
		Metered: func(u modelapi.Usage) error { spent.Add(u.Charge()); return nil }, Progress: func() {}, Refused: func(string) {}, Halt: func(err error) { b.halted <- err },
	}, NewTransport())
	front := httptest.NewServer(b.Call)
	t.Cleanup(front.Close)
	b.url = front.URL
	return b
}

const (
	question  = `{ "store":false, "model":"m" }`
	completed = `data: {"response":{"usage":{"input_tokens":70,"output_tokens":30}}}` + "\n\n"
)

func (b bench) open(ctx context.Context, t *testing.T) *http.Response {
	t.Helper()
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, b.url+"/v1/responses?steal=1", strings.NewReader(question))
	expect.NoError(t, err)
	r.Header.Set("Authorization", "Bearer somebody-elses")
	r.Header.Set("OpenAI-Organization", "another")
	resp, err := http.DefaultClient.Do(r)
	expect.NoError(t, err)
	return resp
}

func (b bench) ask(t *testing.T) string {
	t.Helper()
	resp := b.open(t.Context(), t)
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return fmt.Sprint(resp.StatusCode, resp.Header, string(body))
}

func stream(w http.ResponseWriter, events string) {
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, events)
	_ = http.NewResponseController(w).Flush()
}

func TestForwardsWithTheKeyUntilTheBudgetOrTheCallEnds(t *testing.T) {
	b := newBench(t, 150, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		expect.Equal(t, "the request", []string{r.URL.String(), string(body), r.Header.Get("Authorization"), r.Header.Get("OpenAI-Organization")},
			[]string{"/v1/responses", question, "Bearer " + key, ""})
		w.Header().Set("OpenAI-Organization", "the-operators-account")
		stream(w, completed)
	})
	expect.Lacks(t, b.ask(t)+b.ask(t), "the-operators", "minion:")
	expect.Contains(t, b.ask(t), "budget is used up")
	expect.Equal(t, "the halt", <-b.halted, errBudget)
	expect.Equal(t, "usage", b.Close().Usage, modelapi.Usage{Input: 140, Output: 60})
	expect.Contains(t, b.ask(t), "the call is over")
}

func TestStreamsPassAtOnceAndAreMeteredAfterAHangUp(t *testing.T) {
	finish := make(chan struct{})
	b := newBench(t, 1000, func(w http.ResponseWriter, _ *http.Request) {
		stream(w, "data: first\n\n")
		<-finish
		stream(w, completed)
	})
	ctx, hangUp := context.WithCancel(t.Context())
	resp := b.open(ctx, t)
	defer resp.Body.Close()
	line, _ := bufio.NewReader(resp.Body).ReadString('\n')
	expect.Equal(t, "before the provider has finished", line, "data: first\n")
	hangUp()
	go func() { <-b.gone.Done(); close(finish) }()
	expect.Equal(t, "receipt", b.Close(), Receipt{Usage: modelapi.Usage{Input: 70, Output: 30}, Reached: true})
}

func TestLongRetryAfterHaltsAnUnpaidCallAtOnce(t *testing.T) {
	for _, status := range []int{307, 401, 403, 429, 500, 529} {
		b := newBench(t, 1000, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "60")
			w.Header().Set("Location", "/elsewhere")
			http.Error(w, "about "+key, status)
		})
		expect.Lacks(t, b.ask(t), key, "elsewhere")
		expect.Equal(t, "the halt", <-b.halted, ErrUnavailable)
		expect.Equal(t, "the wait", b.Close().RetryAfter, time.Minute)
	}
}

func TestErrorThatReachesTheCLIHoldsNoKey(t *testing.T) {
	b := newBench(t, 1000, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "about "+key, http.StatusBadRequest) })
	expect.Contains(t, b.ask(t), "about [key]")
}

func TestSilenceIsChargedByItsLength(t *testing.T) {
	m := meter{requestBytes: 4000, began: time.Unix(0, 0)}
	expect.Equal(t, "estimate", m.result(time.Unix(600, 0)), modelapi.Usage{Input: 1000, Output: 60_000, Incomplete: true})
}

func TestRefusedRequestsCannotGoOnForEver(t *testing.T) {
	b := newBench(t, 1000, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadRequest) })
	for range maxFailures {
		expect.Lacks(t, b.ask(t), "minion:")
	}
	expect.Contains(t, b.ask(t), "refused 100 requests")
	expect.Equal(t, "the halt", <-b.halted, ErrFailing)
}
