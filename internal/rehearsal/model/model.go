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
	"slices"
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
			modelapi.Refuse(w, http.StatusBadRequest, "invalid request: "+err.Error())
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
	if err := fault.check(); err != nil {
		return err
	}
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
		if fault.Spoil(w, request, reply) {
			return nil
		}
		if fault.NoUsage {
			reply.Usage = nil
		} else {
			m.book(*reply.Usage)
		}
		send(w, request, reply, c.script.Gzip && strings.Contains(r.Header.Get("Accept-Encoding"), "gzip"))
	case <-r.Context().Done():
	}
	return nil
}

func send(w http.ResponseWriter, request modelapi.Request, reply modelapi.Reply, compress bool) {
	if !compress {
		request.Respond(w, reply)
		return
	}
	whole := httptest.NewRecorder()
	request.Respond(whole, reply)
	maps.Copy(w.Header(), whole.Header())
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
