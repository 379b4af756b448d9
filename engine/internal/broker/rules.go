package broker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/text"
)

// What a request may contain: its top-level fields, and the values of "type"
// at any depth. Hosted tools, content by URL and stored objects all need a
// field or a kind that is missing here.
var (
	knownFields = map[modelapi.Provider]string{
		modelapi.Codex: `client_metadata include input instructions max_output_tokens model parallel_tool_calls
			prompt_cache_key reasoning store stream text tool_choice tools`,
		modelapi.Claude: `context_management max_tokens messages metadata model output_config stop_sequences stream
			system temperature thinking tool_choice tools`,
	}
	knownKinds = map[modelapi.Provider]string{
		modelapi.Codex: `additional_tools agent_message compaction custom custom_tool_call custom_tool_call_output
			encrypted_content function function_call
			function_call_output grammar input_image input_text json_schema message namespace output_text reasoning
			reasoning_text refusal summary_text text tool_search tool_search_call tool_search_output`,
		modelapi.Claude: `adaptive any auto base64 clear_thinking_20251015 clear_tool_uses_20250919 custom direct disabled
			document enabled ephemeral image json_schema none redacted_thinking text thinking tool tool_addition
			tool_reference tool_removal tool_result tool_use`,
	}
	// fetchingFields make a provider fetch or recall something, inside a kind that is otherwise harmless.
	fetchingFields = []string{"audio_url", "container", "file_id", "file_url", "image_url", "server_url", "url"}
	// dataFields hold schemas and arguments, which a provider does not act on.
	dataFields = []string{"arguments", "client_metadata", "input_schema", "metadata", "output_schema", "parameters", "schema"}
)

const maxDepth = 100

// rules decide whether a request body may be forwarded.
type rules struct {
	provider      modelapi.Provider
	model         string
	fields, kinds []string
	allowedFields []string // by the operator
}

func rulesFor(g Grant) rules {
	if g.Provider == modelapi.Claude {
		// The CLI takes the suffix as a request for a long context, and does not send it.
		g.Model = strings.TrimSuffix(g.Model, "[1m]")
	}
	return rules{
		provider: g.Provider, model: g.Model, allowedFields: g.AllowFields,
		fields: strings.Fields(knownFields[g.Provider]),
		kinds:  append(strings.Fields(knownKinds[g.Provider]), g.AllowKinds...),
	}
}

// An object holds the scalar members of one JSON object.
type object map[string]json.Token

// check refuses anything that two parsers could read differently, as well as
// what the rules forbid. So the body can be forwarded unchanged.
func (r rules) check(body []byte) error {
	if !utf8.Valid(body) {
		return errors.New("the request is not UTF-8")
	}
	in := json.NewDecoder(bytes.NewReader(body))
	in.UseNumber()
	if first, _ := in.Token(); first != json.Delim('{') {
		return errors.New("the request is not a JSON object")
	}
	top, err := r.object(in, "", 0)
	if err != nil {
		return err
	}
	if _, err := in.Token(); !errors.Is(err, io.EOF) {
		return errors.New("the request holds more than one JSON value")
	}
	if top["model"] != r.model {
		return fmt.Errorf("model: this job may use only %s", r.model)
	}
	// OpenAI stores a response unless it is told not to.
	if r.provider == modelapi.Codex && top["store"] != false && !slices.Contains(r.allowedFields, "store") {
		return errors.New("store: must be false")
	}
	return nil
}

// value checks the next value, and returns it if it is a scalar.
func (r rules) value(in *json.Decoder, path string, depth int) (json.Token, error) {
	token, err := in.Token()
	switch {
	case err != nil:
		return nil, fmt.Errorf("the request is not JSON: %w", err)
	case depth > maxDepth:
		return nil, errors.New("the request is nested too deeply")
	case token == json.Delim('{'):
		members, err := r.object(in, path+".", depth+1)
		if err == nil {
			err = r.kind(path, members)
		}
		return token, err
	case token == json.Delim('['):
		for i := 0; in.More(); i++ {
			if _, err := r.value(in, path+"["+strconv.Itoa(i)+"]", depth+1); err != nil {
				return nil, err
			}
		}
		_, err = in.Token()
	}
	return token, err
}

func (r rules) object(in *json.Decoder, prefix string, depth int) (object, error) {
	members := object{}
	for in.More() {
		token, err := in.Token()
		if err != nil {
			return nil, fmt.Errorf("the request is not JSON: %w", err)
		}
		name, _ := token.(string)
		path := prefix + text.Line(name, 60)
		if _, repeated := members[name]; repeated || !isPlainName(name) {
			return nil, fmt.Errorf("%s: a field name must be in lower case and appear once", path)
		}
		if depth == 0 && !slices.Contains(r.fields, name) && !slices.Contains(r.allowedFields, name) {
			return nil, r.refuseField(path, name)
		}
		// Below the top, "input" is the argument of a tool call.
		if slices.Contains(dataFields, name) || (name == "input" && depth > 0) {
			members[name], err = nil, in.Decode(new(json.RawMessage))
		} else {
			members[name], err = r.value(in, path, depth)
		}
		if err != nil {
			return nil, err
		}
		if slices.Contains(fetchingFields, name) && !isInline(members[name]) && !slices.Contains(r.allowedFields, name) {
			return nil, r.refuseField(path, name)
		}
	}
	_, err := in.Token()
	return members, err
}

// isPlainName keeps out names that a lenient parser would fold into another.
func isPlainName(name string) bool {
	return !strings.ContainsFunc(name, func(c rune) bool { return c >= utf8.RuneSelf || (c >= 'A' && c <= 'Z') })
}

func isInline(value json.Token) bool {
	address, _ := value.(string)
	return value == nil || strings.HasPrefix(address, "data:")
}

func (r rules) refuseField(path, name string) error {
	return fmt.Errorf("%s: this field is not allowed; the operator can add %q to %s.allow_fields", path, text.Line(name, 60), r.provider)
}

func (r rules) kind(path string, members object) error {
	stated, typed := members["type"]
	kind, _ := stated.(string)
	_, named := members["id"]
	switch {
	case !typed && named && members["role"] == nil, kind == "reasoning" && named && members["encrypted_content"] == nil && members["content"] == nil:
		kind = "item_reference" // an ID alone asks for a stored item
	case !typed:
		return nil
	case strings.HasPrefix(kind, "tool_search") && members["execution"] != "client":
		kind = "hosted_tool_search"
	}
	if !slices.Contains(r.kinds, kind) {
		return fmt.Errorf("%s.type: %[2]q is not allowed; the operator can add %[2]q to %s.allow_kinds", path, text.Line(kind, 60), r.provider)
	}
	return nil
}
