package agent

import (
	"bytes"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
)

func TestOutcomes(t *testing.T) {
	for _, c := range []struct {
		provider modelapi.Provider
		output   string
		want     *Outcome
	}{
		{modelapi.Codex, "not json\n" + `{"type":"error","message":"Reconnecting"}` + "\n" + `{"type":"item.completed","item":{"type":"agent_message","text":"{}"}}`, nil},
		{modelapi.Codex, `{"type":"turn.failed","error":{"message":"no"}}`, &Outcome{Failure: "no"}},
		{modelapi.Claude, `{"type":"result","subtype":"success","is_error":true,"terminal_reason":"completed","result":"API Error","structured_output":{}}`, &Outcome{Failure: "API Error"}},
		{modelapi.Claude, `{"type":"result","subtype":"success","terminal_reason":"aborted_tools","structured_output":{}}`, &Outcome{Failure: "aborted_tools"}},
		{modelapi.Claude, `{"type":"system","subtype":"novel","message":"x"}` + "\n" + `{"type":"result","terminal_reason":"completed","structured_output":{}}`, &Outcome{Answer: []byte("{}")}},
	} {
		stream := For(c.provider).NewStream()
		for line := range bytes.Lines([]byte(c.output)) {
			stream.Read(line)
		}
		expect.Equal(t, c.output, stream.Outcome(), c.want)
	}
}

func TestResolve(t *testing.T) {
	catalogue := Catalogue{{ID: "big-1", Alias: "big", Efforts: []string{"low", "high"}}, {ID: "small-1"}}
	for asked, want := range map[[2]string][2]string{{}: {"big-1", "high"}, {"big", "low"}: {"big-1", "low"}, {"small-1"}: {"small-1"}} {
		model, effort, err := catalogue.Resolve(asked[0], asked[1])
		expect.NoError(t, err)
		expect.Equal(t, "choice", [2]string{model, effort}, want)
	}
	_, _, err := catalogue.Resolve("small-1", "low")
	expect.Error(t, err, "takes no effort")
}

func TestLackingNamesEveryOption(t *testing.T) {
	help := "--json --skip-git-repo-check --cd <DIR> -m, --model --output-schema --sandbox --add-dir --strict-config-file"
	expect.Equal(t, "options", Lacking(For(modelapi.Codex), help), []string{"--strict-config", "--ignore-rules"})
	expect.Equal(t, "of another program", Lacking(For(modelapi.Codex), "Usage: true [--help]"), nil)
}
