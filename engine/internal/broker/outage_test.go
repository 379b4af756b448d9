package broker

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

// scripted is a provider that answers each request with the next of its faults, and then in full.
type scripted struct {
	provider modelapi.Provider
	faults   []model.Fault
	keys     []string
}

func (s *scripted) RoundTrip(r *http.Request) (resp *http.Response, err error) {
	s.keys = append(s.keys, r.Header.Get("X-Api-Key")+strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	var fault model.Fault
	if len(s.faults) > 0 {
		fault, s.faults = s.faults[0], s.faults[1:]
	}
	w := httptest.NewRecorder()
	defer func() {
		if recover() != nil && !w.Flushed {
			resp, err = nil, io.ErrUnexpectedEOF
		} else {
			resp = w.Result()
		}
	}()
	request, reply := modelapi.Request{Provider: s.provider, Stream: true}, modelapi.Reply{Text: "Fine.", Usage: &model.Usage}
	if !fault.Spoil(w, request, reply) {
		request.Respond(w, reply)
	}
	return nil, nil //nolint:nilnil // the deferred function sets them
}

type scriptedCall struct {
	*Call
	provider *scripted
	waits    []time.Duration
	halt     error
}

func openScripted(p modelapi.Provider, faults ...model.Fault) *scriptedCall {
	c := &scriptedCall{provider: &scripted{provider: p, faults: faults}}
	c.Call = Open(Grant{
		Upstream: Upstream{Provider: p, BaseURL: "https://provider.test", Key: key}, Model: "m",
		Budget: func() error { return nil }, Metered: func(modelapi.Usage) error { return nil },
		Progress: func() {}, Refused: func(string) {}, Halt: func(err error) { c.halt = err },
		Waiting: func(_ string, wait time.Duration) { c.waits = append(c.waits, wait) },
		ReadKey: func() (string, error) { return "the-new-key", nil },
	}, c.provider)
	return c
}

func (c *scriptedCall) ask() *httptest.ResponseRecorder {
	w, body := httptest.NewRecorder(), `{"model":"m"}`
	if c.grant.Provider == modelapi.Codex {
		body = question
	}
	c.ServeHTTP(w, httptest.NewRequest(http.MethodPost, c.grant.Provider.Route(), strings.NewReader(body)))
	return w
}

var outages = []model.Fault{
	{Status: 500}, {Status: 502}, {Status: 503}, {Status: 529}, {Status: 401}, {Status: 402}, {Status: 403}, {Status: 404},
	{Status: 408}, {Status: 429}, {Status: 307}, {Drop: true}, {Cut: true}, {Empty: true},
	{Error: "no_credit"}, {Error: "spend_limit"}, {Error: "old_cli"},
	{InStream: true}, {InStream: true, Error: "rate_limit"}, {InStream: true, Error: "no_credit"},
	{InStream: true, Error: "server_error"},
}

func eachFault(t *testing.T, faults []model.Fault, test func(*testing.T, modelapi.Provider, model.Fault)) {
	t.Helper()
	for _, p := range modelapi.Providers {
		for _, fault := range faults {
			t.Run(fmt.Sprintf("%s %+v", p, fault), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { test(t, p, fault) })
			})
		}
	}
}

func TestOutageBeforeAnyOutputSendsTheJobBackUnpaid(t *testing.T) {
	eachFault(t, outages, func(t *testing.T, p modelapi.Provider, fault model.Fault) {
		c := openScripted(p, fault, fault, fault)
		c.ask()
		receipt := c.Close()
		expect.Equal(t, "the halt", c.halt, ErrUnavailable)
		expect.Contains(t, receipt.TurnedAway, "the provider")
		expect.Equal(t, "the receipt", receipt, Receipt{TurnedAway: receipt.TurnedAway})
	})
}

func TestOutageInTheMiddleOfACallIsWaitedOut(t *testing.T) {
	eachFault(t, outages, func(t *testing.T, p modelapi.Provider, fault model.Fault) {
		c := openScripted(p, model.Fault{}, fault, fault, fault, fault, model.Fault{Status: 429, RetryAfter: 90})
		first, second := c.ask(), c.ask()
		expect.Equal(t, "what the CLI gets", second.Body.String(), first.Body.String())
		expect.Equal(t, "waits", fmt.Sprint(c.waits), "[500ms 1s 2s 4s 1m30s]")
		expect.Equal(t, "the last key", c.provider.keys[len(c.provider.keys)-1], "the-new-key")
		expect.Equal(t, "the receipt", c.Close(), Receipt{Usage: model.Usage.Plus(model.Usage), Reached: true})
	})
}

func TestClosingACallEndsItsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := openScripted(modelapi.Codex, model.Fault{}, model.Fault{Status: 429, RetryAfter: 3000})
		c.ask()
		go c.ask()
		synctest.Wait()
		began := time.Now()
		c.Close()
		expect.Equal(t, "the time that closing takes", time.Since(began), 0)
		expect.Equal(t, "requests", len(c.provider.keys), 2)
	})
}

func TestRequestsOwnFaultReachesTheCLIUnpaid(t *testing.T) {
	faults := []model.Fault{
		{Error: "context_overflow"}, {Error: "context_overflow", InStream: true}, {Status: 400}, {Status: 413}, {Status: 422},
	}
	eachFault(t, faults, func(t *testing.T, p modelapi.Provider, fault model.Fault) {
		c := openScripted(p, fault)
		got, receipt := c.ask().Body.String(), c.Close()
		_, message, _ := strings.Cut(receipt.Rejected, "): ")
		expect.Contains(t, strings.ReplaceAll(got, `\u003e`, ">"), `"message":"`+message+`"`)
		expect.Equal(t, "the receipt", receipt, Receipt{Rejected: receipt.Rejected})
		expect.Equal(t, "requests", len(c.provider.keys), 1)
	})
}

func TestPolicyRefusalIsNamed(t *testing.T) {
	faults := []model.Fault{{Error: "refusal"}, {Error: "refusal", InStream: true}, {Error: "refusal", InStream: true, AfterOutput: true}}
	eachFault(t, faults, func(t *testing.T, p modelapi.Provider, fault model.Fault) {
		c := openScripted(p, fault)
		c.ask()
		expect.Equal(t, "refused", c.Close().PolicyRefusal, true)
	})
}

func TestCauseOfAnOutageHasTheProvidersWordsAndNoKey(t *testing.T) {
	body := `{"error":{"code":"model_not_found","message":"Key ` + key + ` has\nno access."}}`
	expect.Equal(t, "403", parseFailure(403, []byte(body)).describe(key),
		"the provider answered 403 (model_not_found): Key [key] has no access.")
	expect.Lacks(t, parseFailure(401, []byte(`{"error":{"message":"Incorrect key: the-op***key"}}`)).describe(key), "the-op")
}

func TestNothingAfterAnErrorIsPassedOn(t *testing.T) {
	const invalid = `data: {"type":"error","error":{"type":"invalid_request_error"}}` + "\n"
	b := newBench(t, 1000, func(w http.ResponseWriter, _ *http.Request) { stream(w, invalid+"\n"+completed) })
	got := b.ask(t)
	expect.Contains(t, got, invalid+"\n")
	expect.Lacks(t, got, "usage")
}

func TestVerify(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
		warning    bool
	}{
		{200, `{"data":[{"id":"m-20260101"}]}`, "", false},
		{200, `{"data":[{"id":"other"}],"has_more":true}`, "", false},
		{200, `{"data":[{"id":"m-mini"}]}`, "does not list m for it", true},
		{404, ``, "has no list of models", true},
		{401, `{"error":{"message":"` + key + `"}}`, "refuses the key", false},
		{400, `{"error":{"message":"anthropic-workspace-id is required"}}`, "anthropic-workspace-id is required", false},
		{403, `{"error":{"code":"unsupported_country"}}`, "403 (unsupported_country)", false},
	} {
		provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			expect.Equal(t, "the account's header", r.Header.Get("Anthropic-Workspace-Id"), "w")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		upstream := Upstream{BaseURL: provider.URL, Key: key, Headers: map[string]string{"anthropic-workspace-id": "w"}}
		err := upstream.Verify(t.Context(), NewTransport(), []string{"m"})
		provider.Close()
		if c.want == "" {
			expect.NoError(t, err)
			continue
		}
		expect.Error(t, err, c.want)
		expect.Equal(t, c.want+": a warning", errors.Is(err, ErrUnconfirmed), c.warning)
	}
}
