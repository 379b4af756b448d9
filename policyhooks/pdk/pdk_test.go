package pdk

import (
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

func TestAnswer(t *testing.T) {
	type settings struct {
		Tokens int64 `json:"tokens"`
	}
	t.Cleanup(func() { clear(handlers) })
	OnRequest(func(in abi.RequestInput, s settings) abi.Admission {
		return Narrow(abi.Narrow{JobTokens: s.Tokens, Model: in.Request.Notes})
	})
	for hook, want := range map[abi.Hook]string{
		abi.AdmitRequest:  `{"action":"allow","narrow":{"job_tokens":5,"model":"m"}}`,
		abi.AdmitToolCall: `{"action":"allow"}`,
		abi.RenderReply:   `{"action":"default"}`,
	} {
		got, err := Answer(hook, []byte(`{"settings":{"tokens":5},"request":{"notes":"m"},"added_later":1}`))
		expect.NoError(t, err)
		expect.Equal(t, string(hook), string(got), want)
	}
	_, err := Answer(abi.AdmitRequest, []byte(`{"settings":{"tokns":5}}`))
	expect.Error(t, err, "settings", "tokns")
}
