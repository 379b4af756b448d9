package policyhooks

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/minion-appliance/minion/policyhooks/abi"
)

//go:embed abi/*.go abi/schemas abi/samples pdk/*.go examples/*/policy.go examples/*/cases.toml
var files embed.FS

// Files holds this folder's abi, pdk and examples, so that a new policy can be
// started with no download.
func Files() fs.FS { return files }

// Sample returns a typical document for a hook, or nil if there is no such hook.
func Sample(hook abi.Hook) []byte {
	sample, _ := files.ReadFile("abi/samples/" + string(hook) + ".json")
	return sample
}

// WithSettings returns a document with a policy's settings in it.
func WithSettings(document []byte, settings json.RawMessage) ([]byte, error) {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(document, &members); err != nil || members == nil {
		return nil, errors.New("the document is not a JSON object")
	}
	if members["settings"] = settings; len(settings) == 0 {
		members["settings"] = json.RawMessage("{}")
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false) // a policy with a simple parser may search the text
	err := encoder.Encode(members)
	return bytes.TrimSpace(out.Bytes()), err
}

// The schemas are the published ones, so the host takes exactly what they say.
var (
	inputSchemas  = sync.OnceValue(func() map[abi.Hook]*jsonschema.Schema { return compileSchemas("input") })
	answerSchemas = sync.OnceValue(func() map[abi.Hook]*jsonschema.Schema { return compileSchemas("answer") })
)

func compileSchemas(kind string) map[abi.Hook]*jsonschema.Schema {
	compiler, schemas := jsonschema.NewCompiler(), map[abi.Hook]*jsonschema.Schema{}
	compiler.AssertFormat()
	for _, hook := range abi.Hooks() {
		source, _ := files.ReadFile("abi/schemas/" + string(hook) + "." + kind + ".json")
		document, _ := jsonschema.UnmarshalJSON(bytes.NewReader(source))
		_ = compiler.AddResource("minion:"+string(hook), document) // MustCompile reports any of these
		schemas[hook] = compiler.MustCompile("minion:" + string(hook))
	}
	return schemas
}

func validate(schema *jsonschema.Schema, parsed any) error {
	err := schema.Validate(parsed)
	if err != nil {
		_, causes, _ := strings.Cut(err.Error(), "\n")
		err = errors.New(strings.Join(strings.Fields(strings.NewReplacer("- at '':", "", "- at", "at").Replace(causes)), " "))
	}
	return err
}

// CheckDocument fails unless the engine could have given a document to a hook.
func CheckDocument(hook abi.Hook, document []byte) error {
	parsed, err := jsonschema.UnmarshalJSON(bytes.NewReader(document))
	if schema := inputSchemas()[hook]; schema == nil {
		err = errors.New("there is no such hook")
	} else if err == nil {
		err = validate(schema, parsed)
	}
	if err != nil {
		return fmt.Errorf("the document for %s: %w", hook, err)
	}
	return nil
}
