package model

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
)

func TestAsStrictAsAProvider(t *testing.T) {
	m := &Model{Key: "right", Observe: func(*http.Request, []byte) {}, Script: func() (Script, error) { return Script{Run: []string{"ls"}}, nil }}
	with := func(schema string) string {
		return `{"tools":[{"name":"exec_command"}],"text":{"format":{"strict":true,"schema":` + schema + `}}}`
	}
	closed := `{"type":"object","additionalProperties":false,"required":["a"],"properties":{"a":{"type":"array","items":%s}}}`
	for _, c := range []struct{ key, body, want string }{
		{"right", with(strings.Replace(closed, "%s", `{"type":"string"}`, 1)), `"name":"exec_command"`},
		{"wrong", with(`{}`), "Incorrect API key"},
		{"right", with(strings.Replace(closed, "%s", `{"type":"object"}`, 1)), "additionalProperties must be false"},
		{"right", with(`{"additionalProperties":false,"properties":{"a":{}}}`), "missing from required"},
		{"right", `{"tools":[]}`, "offers no tool"},
	} {
		r, w := httptest.NewRequest(http.MethodPost, "/v1/responses", strings.NewReader(c.body)), httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer "+c.key)
		m.ServeHTTP(w, r)
		expect.Contains(t, w.Body.String(), c.want)
	}
}
