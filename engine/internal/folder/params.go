package folder

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/schema"
)

// A Param is one value for an agent, and where it was given.
type Param struct {
	Name, Where string
	// Value is JSON. If it is nil, Typed is what a person typed.
	Value json.RawMessage
	Typed string
}

func (a *Agent) properties() map[string]gjson.Result {
	if a.input == nil {
		return nil
	}
	return gjson.GetBytes(a.input.Files[inputFile], "properties").Map()
}

// Params names those that the agent declares.
func (a *Agent) Params() []string {
	return append([]string{}, slices.Sorted(maps.Keys(a.properties()))...)
}

// Freeze checks parameters, of which the last of a name counts, and fills in the defaults.
func (a *Agent) Freeze(given []Param) (*job.Agent, error) {
	values, where, declared := map[string]json.RawMessage{}, map[string]string{}, a.properties()
	for name, property := range declared {
		if fallback := property.Get("default"); fallback.Exists() {
			values[name] = json.RawMessage(fallback.Raw)
		}
	}
	for _, p := range given {
		if values[p.Name], where[p.Name] = p.Value, p.Where; p.Value == nil {
			values[p.Name] = a.typed(p)
		}
	}
	frozen := &job.Agent{Name: a.Name, Text: a.text, Files: a.files, HasInputSchema: a.input != nil}
	document, err := json.Marshal(values)
	if len(values) > 0 {
		frozen.Params = document
	}
	if a.output != nil {
		frozen.Output = a.output.Files
	}
	errs := []error{err}
	if a.input != nil {
		for _, fault := range a.input.Check(document) {
			origin := cmp.Or(where[fault.Field], "the parameters of "+a.Name)
			errs = append(errs, fmt.Errorf("%s: %w, by %s:%d", origin, fault, a.path(fault.File), fault.Line))
		}
	}
	return frozen, errors.Join(errs...)
}

// typed takes a value as text, unless it is JSON and the schema has no use for it as text.
func (a *Agent) typed(p Param) json.RawMessage {
	quoted, _ := json.Marshal(p.Typed) // a string always encodes
	if a.input == nil || !json.Valid([]byte(p.Typed)) || a.properties()[p.Name].Get("type").Str == "string" {
		return quoted
	}
	alone, _ := json.Marshal(map[string]json.RawMessage{p.Name: quoted})
	if slices.ContainsFunc(a.input.Check(alone), func(fault *schema.Error) bool { return fault.Field == p.Name }) {
		return json.RawMessage(p.Typed)
	}
	return quoted
}
