package schema

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Portable returns the shape of a schema in the subset that both providers
// take: closed objects whose members are all required. Other rules are left
// out, and so must be checked afterwards. It returns "" if the shape does not fit.
func Portable(whole json.RawMessage) string { return portable(gjson.ParseBytes(whole), 0) }

// maxDepth stays within what OpenAI takes, with the answer around it.
const maxDepth = 4

func portable(s gjson.Result, depth int) string {
	members := s.Map()
	for _, keyword := range []string{"$ref", "$dynamicRef", "allOf", "anyOf", "oneOf", "if", "prefixItems", "patternProperties"} {
		if members[keyword].Exists() {
			return ""
		}
	}
	if members["type"].Type != gjson.String || depth > maxDepth {
		return ""
	}
	shape := `{"type":` + members["type"].Raw
	if described := members["description"]; described.Exists() {
		shape += `,"description":` + described.Raw
	}
	if choices := members["enum"]; choices.Exists() {
		shape += `,"enum":` + choices.Raw
	}
	switch members["type"].Str {
	case "array":
		items := portable(members["items"], depth+1)
		if items == "" {
			return ""
		}
		shape += `,"items":` + items
	case "object":
		var names, properties []string
		fits := !members["additionalProperties"].IsObject() && members["additionalProperties"].Type != gjson.True
		members["properties"].ForEach(func(name, value gjson.Result) bool {
			inner := portable(value, depth+1)
			names, properties = append(names, name.Raw), append(properties, name.Raw+":"+inner)
			fits = fits && inner != "" && slices.ContainsFunc(members["required"].Array(), func(r gjson.Result) bool { return r.Str == name.Str })
			return fits
		})
		if !fits || len(names) == 0 || len(names) != len(members["required"].Array()) {
			return ""
		}
		shape += `,"additionalProperties":false,"required":[` + strings.Join(names, ",") + `],"properties":{` + strings.Join(properties, ",") + "}"
	}
	return shape + "}"
}
