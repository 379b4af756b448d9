package task

import (
	"bytes"
	"embed"
	"encoding/json"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/minion-appliance/minion/engine/internal/job"
)

//go:embed forms/*.json
var builtin embed.FS

// A form is the schema of an answer. Providers are given it too, but Codex
// does not check an answer against it and a sandbox is not to be believed.
type form struct {
	source   json.RawMessage
	compiled *jsonschema.Schema
}

func builtinForm(name string) form {
	source, _ := builtin.ReadFile("forms/" + name + ".json") // mustForm reports one that is missing
	return mustForm(source)
}

// The members that some jobs add to an action's answer.
const (
	refutationsField   = "refutations"
	retrospectiveField = "retrospective"
	outputField        = "output"
	earlierField       = "earlier"
	threadsField       = "threads"
	questionField      = "question"
	messageField       = "commit_message"
)

// with adds one of those, whose schema is in forms/members.json.
func (f form) with(field string) form {
	members, _ := builtin.ReadFile("forms/members.json") // mustForm reports a failure
	return f.withSchema(field, gjson.GetBytes(members, field).Raw)
}

func (f form) withSchema(field, schema string) form {
	return mustForm(addMember(f.source, field, schema))
}

func addMember(source []byte, field, schema string) []byte {
	source, _ = sjson.SetRawBytes(source, "properties."+field, []byte(schema))
	source, _ = sjson.SetBytes(source, "required.-1", field) // the paths are sound
	return source
}

// mustForm is for the schemas that are compiled into the program.
func mustForm(source []byte) form {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(source))
	compiler := jsonschema.NewCompiler()
	if err == nil {
		err = compiler.AddResource("minion:answer", document)
	}
	var compact bytes.Buffer
	if err == nil {
		err = json.Compact(&compact, source)
	}
	if err != nil {
		panic(err)
	}
	return form{compact.Bytes(), compiler.MustCompile("minion:answer")}
}

// read checks an answer and decodes it. What is decoded is what was checked,
// even if the answer repeats a key.
func read[T any](f form, answer []byte) (decoded T, err error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(answer))
	if err != nil {
		return decoded, job.Fail(job.BadAnswer, "the answer is not JSON: %v", err)
	}
	if err := f.compiled.Validate(document); err != nil {
		_, causes, _ := strings.Cut(err.Error(), "\n")
		return decoded, job.Fail(job.BadAnswer, "the answer breaks its schema: %s", causes)
	}
	checked, err := json.Marshal(document)
	if err == nil {
		err = json.Unmarshal(checked, &decoded)
	}
	if err != nil {
		return decoded, job.Fail(job.BadAnswer, "the answer cannot be read: %v", err)
	}
	return decoded, nil
}
