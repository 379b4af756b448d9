// Package model is a scripted stand-in for OpenAI's and Anthropic's APIs. It is
// as strict as they are about keys and schemas, and calls only tools that the
// request offers.
package model

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/minion-appliance/minion/internal/modelapi"
)

// Usage is what each response reports, unless the script says otherwise.
var Usage = modelapi.Usage{Input: 600, CacheRead: 400, Output: 50}

// A Model answers both providers' routes.
type Model struct {
	Key string
	// Script is asked at the start of each conversation.
	Script func() (Script, error)
	// Observe is told of each request before it is answered, and may block.
	Observe func(r *http.Request, body []byte)

	mu            sync.Mutex
	conversations map[string]*conversation
	verdicts      int // since the main model, or a stage of a delivery, last began
	stage         []string
	sent          modelapi.Usage
}

// Sent adds up what its whole responses have reported.
func (m *Model) Sent() modelapi.Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sent
}

func (m *Model) book(usage modelapi.Usage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sent = m.sent.Plus(usage)
}

// A conversation is one round of a session. It outlives its compaction, which
// drops the earlier turns.
type conversation struct {
	script   Script
	checkout string
	round    int
	requests int
	done     int // commands whose result has come back
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	m.Observe(r, body)
	at := slices.IndexFunc(modelapi.Providers, func(p modelapi.Provider) bool { return p.Route() == r.URL.Path })
	key := cmp.Or(r.Header.Get("X-Api-Key"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	switch {
	case key != m.Key:
		modelapi.Refuse(w, http.StatusUnauthorized, "Incorrect API key provided: "+key)
	case r.Method == http.MethodGet && r.URL.Path == "/v1/models":
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"data":[]}`)
	case r.Method != http.MethodPost || at < 0:
		modelapi.Refuse(w, http.StatusNotFound, "no such route")
	default:
		if err := m.infer(w, r, modelapi.Providers[at], body); err != nil {
			modelapi.Refuse(w, http.StatusBadRequest, err.Error())
		}
	}
}

func (m *Model) infer(w http.ResponseWriter, r *http.Request, provider modelapi.Provider, body []byte) error {
	request, err := modelapi.ParseRequest(provider, body)
	if err != nil {
		return err
	}
	if request.StrictSchema {
		if err := checkStrict(request.Schema); err != nil {
			return err
		}
	}
	if r.Header.Get("X-Openai-Subagent") != "" {
		m.book(Usage)
		request.Respond(w, modelapi.Reply{ID: "delegated", Text: "The sub-agent has finished.", Usage: new(Usage)})
		return nil
	}
	c, err := m.follow(r.Header.Get("Session-Id")+r.Header.Get("X-Claude-Code-Session-Id"), request)
	if err != nil {
		return err
	}
	reply, err := c.reply(request)
	if err != nil {
		return err
	}
	fault := c.script.fault(c.requests)
	var delay <-chan time.Time // for ever
	if !fault.Stall {
		seconds := c.script.DelaySeconds
		if c.requests > 1 {
			seconds = 0
		}
		delay = time.After(time.Duration(seconds * float64(time.Second)))
	}
	select {
	case <-delay:
		if fault.Status == 0 && !fault.Cut && !fault.Empty && !fault.NoUsage {
			m.book(*reply.Usage)
		}
		send(w, request, reply, fault, c.script.Gzip && strings.Contains(r.Header.Get("Accept-Encoding"), "gzip"))
	case <-r.Context().Done():
	}
	return nil
}

var (
	checkoutPattern = regexp.MustCompile(`checked out at (/\S+)`)
	roundPattern    = regexp.MustCompile(`(?m)^This is round (\d+)`)
)

// FollowUp begins a message to a job that has ended.
const FollowUp = "Your task is over, and the operator has a further message."

func (c conversation) callPrefix() string { return fmt.Sprintf("run_%d_", c.round) }

// scriptFor picks the part of the script that a new round of a session follows.
func (m *Model) scriptFor(request modelapi.Request, round int) (Script, error) {
	script, err := m.Script()
	stage := stagePattern.FindStringSubmatch(strings.Join(request.Said, "\n"))
	if script = script.forStage(stage); !slices.Equal(stage, m.stage) {
		m.stage, m.verdicts = stage, 0
	}
	switch {
	case isVerdict(request.Schema):
		if m.verdicts++; m.verdicts > len(script.Verdicts) {
			return Script{}, err
		}
		return script.Verdicts[m.verdicts-1], err
	case round == 1, round > 100:
		m.verdicts = 0
	case len(script.Revisions) > 0:
		return script.Revisions[min(round-2, len(script.Revisions)-1)], err
	}
	return script, err
}

// follow returns the state of a request's conversation. It goes by the results
// that have come back, so a request that is repeated gets the same reply.
func (m *Model) follow(session string, request modelapi.Request) (conversation, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	c, round := m.conversations[session], 1
	said := strings.Join(request.Said, "\n")
	if stated := roundPattern.FindAllStringSubmatch(said, -1); stated != nil {
		round, _ = strconv.Atoi(stated[len(stated)-1][1])
	}
	if n := strings.Count(said, FollowUp); n > 0 {
		round = 100 + n
	}
	if c == nil || session == "" || round > c.round {
		script, err := m.scriptFor(request, round)
		if err != nil {
			return conversation{}, err
		}
		c = &conversation{script: script, checkout: ".", round: round}
		if named := checkoutPattern.FindStringSubmatch(said); named != nil {
			c.checkout = named[1]
		}
		if m.conversations == nil {
			m.conversations = map[string]*conversation{}
		}
		m.conversations[session] = c
	}
	c.requests++
	for _, result := range request.Results {
		if n, err := strconv.Atoi(strings.TrimPrefix(result.CallID, c.callPrefix())); err == nil {
			c.done = max(c.done, n)
		}
	}
	return *c, nil
}

// asksForSummary matches how each CLI asks for a conversation to be compacted.
var asksForSummary = regexp.MustCompile(`CONTEXT CHECKPOINT COMPACTION|create a detailed summary of (the|this) conversation`)

// Summary is what the model says when it is asked to compact.
const Summary = "The work so far has gone by the script."

func (c conversation) reply(request modelapi.Request) (reply modelapi.Reply, err error) {
	id, usage := fmt.Sprintf("%d_%d", c.round, c.requests), Usage
	switch {
	case c.requests > 1 && len(request.Said) > 0 && asksForSummary.MatchString(request.Said[len(request.Said)-1]):
		reply = modelapi.Reply{ID: id, Text: "<summary>" + Summary + "</summary>"}
	case c.done < len(c.script.Run):
		reply = modelapi.Reply{ID: id, Reasoning: c.script.Think, Text: c.script.Remark}
		reply.Call, err = request.Shell(fmt.Sprint(c.callPrefix(), c.done+1), "cd "+c.checkout+"; "+c.script.Run[c.done])
		usage.Input = cmp.Or(c.script.InputTokens, usage.Input)
	case c.done < len(c.script.Run)+len(c.script.Tools):
		use, arguments := c.script.Tools[c.done-len(c.script.Run)], json.RawMessage("{}")
		if use.Arguments != nil {
			arguments = use.Arguments
		}
		reply = modelapi.Reply{ID: id}
		reply.Call, err = request.MCP(fmt.Sprint(c.callPrefix(), c.done+1), cmp.Or(use.Server, "minion"), use.Name, arguments)
	case c.script.Delegate != "" && c.done < len(c.script.Run)+len(c.script.Tools)+2:
		reply = modelapi.Reply{ID: id, Call: new(modelapi.Delegate(c.script.Delegate)[c.done-len(c.script.Run)-len(c.script.Tools)])}
		reply.Call.ID = fmt.Sprint(c.callPrefix(), c.done+1)
	default:
		reply = request.Answer("answer_"+id, c.script.answer(request))
	}
	reply.Usage = &usage
	return reply, err
}

func send(w http.ResponseWriter, request modelapi.Request, reply modelapi.Reply, fault Fault, compress bool) {
	if fault.Status != 0 {
		if fault.RetryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(fault.RetryAfter))
		}
		modelapi.Refuse(w, fault.Status, "the script says to fail")
		return
	}
	if fault.Empty {
		w.Header().Set("Content-Type", "text/event-stream")
		return
	}
	if fault.NoUsage {
		reply.Usage = nil
	}
	if !fault.Cut && !compress {
		request.Respond(w, reply)
		return
	}
	whole := httptest.NewRecorder()
	request.Respond(whole, reply)
	maps.Copy(w.Header(), whole.Header())
	if fault.Cut {
		first, _, _ := bytes.Cut(whole.Body.Bytes(), []byte("\n\n"))
		_, _ = w.Write(append(first, "\n\n"...))
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Encoding", "gzip")
	zipped := gzip.NewWriter(w)
	_, _ = zipped.Write(whole.Body.Bytes())
	_ = zipped.Close()
}

// checkStrict applies OpenAI's rule for a strict schema: every object is
// closed, and requires all of its properties.
func checkStrict(raw json.RawMessage) error {
	var schema struct {
		Type, Items, AdditionalProperties json.RawMessage
		Properties                        map[string]json.RawMessage
		Defs                              map[string]json.RawMessage `json:"$defs"`
		Required                          []string
		AnyOf                             []json.RawMessage
	}
	if err := json.Unmarshal(raw, &schema); err != nil {
		return fmt.Errorf("invalid schema: %w", err)
	}
	if (schema.Properties != nil || bytes.Contains(schema.Type, []byte(`"object"`))) && string(schema.AdditionalProperties) != "false" {
		return fmt.Errorf("invalid schema: additionalProperties must be false in %.80s", raw)
	}
	for name := range schema.Properties {
		if !slices.Contains(schema.Required, name) {
			return fmt.Errorf("invalid schema: %q is missing from required", name)
		}
	}
	nested := slices.Concat(slices.Collect(maps.Values(schema.Properties)), slices.Collect(maps.Values(schema.Defs)), schema.AnyOf)
	if schema.Items != nil {
		nested = append(nested, schema.Items)
	}
	for _, each := range nested {
		if err := checkStrict(each); err != nil {
			return err
		}
	}
	return nil
}
