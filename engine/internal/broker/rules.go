package broker

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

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

// A member is the value of one in a JSON object. The zero member is absent.
type member struct {
	kind jsontext.Kind
	text string // of a string that a rule looks at; most of a request is not copied
}

func (m member) isSet() bool { return m.kind != 0 && m.kind != 'n' }

type object map[string]member

// check refuses anything that two parsers could read differently, as well as
// what the rules forbid. So the body can be forwarded unchanged.
func (r rules) check(body []byte) error {
	if !utf8.Valid(body) {
		return errors.New("the request is not UTF-8")
	}
	// A CLI that cuts output short can leave half of an escaped pair. Repeated names get a clearer refusal below.
	in := jsontext.NewDecoder(bytes.NewBuffer(body), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if first, _ := in.ReadToken(); first.Kind() != '{' {
		return errors.New("the request is not a JSON object")
	}
	top, err := r.object(in)
	if _, malformed := errors.AsType[*jsontext.SyntacticError](err); malformed {
		return fmt.Errorf("the request is not JSON: %s", text.Line(err.Error(), 200))
	} else if err != nil {
		return err
	}
	if _, err := in.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("the request holds more than one JSON value")
	}
	if top["model"] != (member{'"', r.model}) {
		return fmt.Errorf("model: this job may use only %s", r.model)
	}
	// OpenAI stores a response unless it is told not to.
	if r.provider == modelapi.Codex && top["store"].kind != 'f' && !slices.Contains(r.allowedFields, "store") {
		return errors.New("store: must be false")
	}
	return nil
}

// place names what was read last, as in input[2].type.
func place(in *jsontext.Decoder) string {
	var path strings.Builder
	for level, step := range slices.Collect(in.StackPointer().Tokens()) {
		if kind, _ := in.StackIndex(level + 1); kind == '[' {
			path.WriteString("[" + step + "]")
		} else {
			path.WriteString("." + text.Line(step, 60))
		}
	}
	return strings.TrimPrefix(path.String(), ".")
}

// value checks the next value, which has a name unless it is in an array.
func (r rules) value(in *jsontext.Decoder, name string) (member, error) {
	token, err := in.ReadToken()
	m := member{kind: token.Kind()}
	switch {
	case err != nil:
	case in.StackDepth() > maxDepth:
		err = errors.New("the request is nested too deeply")
	case m.kind == '{':
		var members object
		if members, err = r.object(in); err == nil {
			err = r.kind(in, members)
		}
	case m.kind == '[':
		for err == nil && in.PeekKind() != ']' {
			_, err = r.value(in, "")
		}
		if err == nil {
			_, err = in.ReadToken()
		}
	case m.kind == '"' && (name == "type" || name == "model" || name == "execution" || slices.Contains(fetchingFields, name)):
		m.text = token.String()
	}
	return m, err
}

func (r rules) object(in *jsontext.Decoder) (object, error) {
	members, isTop := object{}, in.StackDepth() == 1
	for {
		token, err := in.ReadToken()
		if err != nil || token.Kind() == '}' {
			return members, err
		}
		name := token.String()
		if _, repeated := members[name]; repeated || !isPlainName(name) {
			return nil, fmt.Errorf("%s: a field name must be in lower case and appear once", place(in))
		}
		if isTop && !slices.Contains(r.fields, name) && !slices.Contains(r.allowedFields, name) {
			return nil, r.refuseField(in, name)
		}
		// Below the top, "input" is the argument of a tool call.
		if slices.Contains(dataFields, name) || (name == "input" && !isTop) {
			members[name], err = member{}, in.SkipValue()
		} else {
			members[name], err = r.value(in, name)
		}
		if err != nil {
			return nil, err
		}
		if slices.Contains(fetchingFields, name) && !isInline(members[name]) && !slices.Contains(r.allowedFields, name) {
			return nil, r.refuseField(in, name)
		}
	}
}

// isPlainName keeps out names that a lenient parser would fold into another.
func isPlainName(name string) bool {
	return !strings.ContainsFunc(name, func(c rune) bool { return c >= utf8.RuneSelf || (c >= 'A' && c <= 'Z') })
}

func isInline(address member) bool {
	return !address.isSet() || strings.HasPrefix(address.text, "data:")
}

func (r rules) refuseField(in *jsontext.Decoder, name string) error {
	return fmt.Errorf("%s: this field is not allowed; the operator can add %q to %s.allow_fields", place(in), text.Line(name, 60), r.provider)
}

func (r rules) kind(in *jsontext.Decoder, members object) error {
	stated, typed := members["type"]
	kind := stated.text
	_, named := members["id"]
	switch {
	case !typed && named && !members["role"].isSet(), kind == "reasoning" && named && !members["encrypted_content"].isSet() && !members["content"].isSet():
		kind = "item_reference" // an ID alone asks for a stored item
	case !typed:
		return nil
	case strings.HasPrefix(kind, "tool_search") && members["execution"].text != "client":
		kind = "hosted_tool_search"
	}
	if !slices.Contains(r.kinds, kind) {
		return fmt.Errorf("%s.type: %[2]q is not allowed; the operator can add %[2]q to %s.allow_kinds", place(in), text.Line(kind, 60), r.provider)
	}
	return nil
}
