package model

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/minion-appliance/minion/internal/modelapi"
)

type object = map[string]any

var threadHeading = regexp.MustCompile(`(?m)^# Review thread \d+$`)

// answer fills in those fields that a request's schema has.
func (s Script) answer(request modelapi.Request) string {
	say, schema := cmp.Or(s.Say, "The script has nothing to say."), gjson.ParseBytes(request.Schema)
	if s.Answer != nil {
		return *s.Answer
	} else if !schema.Exists() {
		return say
	}
	findings, objections, earlier, threads := []Finding{}, []object{}, []object{}, []object{}
	for _, f := range s.Findings {
		f.Severity, f.Side = cmp.Or(f.Severity, "medium"), cmp.Or(f.Side, "new")
		findings = append(findings, f)
	}
	for i, text := range slices.Concat(s.Blockers, s.Nits) {
		objections = append(objections, object{"text": text, "blocking": i < len(s.Blockers)})
	}
	for _, n := range s.Fixed {
		earlier = append(earlier, object{"number": n, "status": "fixed"})
	}
	for i := range threadHeading.FindAllString(strings.Join(request.Said, "\n"), -1) {
		threads = append(threads, object{"number": i + 1, "outcome": map[bool]string{true: "declined", false: "mended"}[slices.Contains(s.Declined, i+1)], "note": "The script says so."})
	}
	fields := object{
		"summary": say, "answer": say, "findings": findings, "refutations": s.Refutations, "earlier": earlier, "threads": threads, "question": s.Question,
		"commit_message": cmp.Or(s.Commit, s.Say),
		"output":         s.output(schema.Get("properties.output"), say), "retrospective": object{"worked": "The script.", "confused": "Nothing.", "wish": cmp.Or(s.Wish, "None.")},
	}
	if isVerdict(request.Schema) {
		fields = object{"findings": objections, "review_complete": true, "approved": len(objections) == 0}
	}
	maps.DeleteFunc(fields, func(name string, _ any) bool { return !schema.Get("properties." + name).Exists() })
	document, _ := json.Marshal(fields) // strings and numbers always encode
	return string(document)
}

func isVerdict(schema json.RawMessage) bool {
	return gjson.GetBytes(schema, "properties.review_complete").Exists()
}

// output is sent as text if the schema asks for that.
func (s Script) output(schema gjson.Result, say string) any {
	_, inner, asText := strings.Cut(schema.Get("description").Str, "JSON text that fits this schema: ")
	if asText {
		schema = gjson.Parse(inner)
	}
	document := s.Output
	if document == nil {
		document, _ = json.Marshal(least(schema, schema, say, 0)) // it is made of JSON
	}
	if asText {
		return string(document)
	}
	return document
}

// least makes up a value that fits the usual keywords of a schema.
func least(s, root gjson.Result, say string, depth int) any {
	members := s.Map()
	for _, keyword := range []string{"const", "default", "enum.0", "examples.0"} {
		if given := s.Get(keyword); given.Exists() {
			return given.Value()
		}
	}
	if pointer, local := strings.CutPrefix(members["$ref"].Str, "#/"); local && depth < 20 {
		return least(root.Get(strings.ReplaceAll(pointer, "/", ".")), root, say, depth+1)
	}
	switch cmp.Or(members["type"].Str, s.Get("type.0").Str) {
	case "object":
		made := object{}
		for _, name := range members["required"].Array() {
			made[name.Str] = least(members["properties"].Map()[name.Str], root, say, depth+1)
		}
		return made
	case "array":
		made := []any{}
		for range min(members["minItems"].Int(), 100) {
			made = append(made, least(members["items"], root, say, depth+1))
		}
		return made
	case "integer", "number":
		return members["minimum"].Num
	case "boolean":
		return false
	}
	return say
}
