package policykit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// CasesFile is the name of a project's table of cases.
const CasesFile = "cases.toml"

// A tree is a part of a JSON document, as a person wrote it.
type tree = map[string]any

// A Case is one call and what must come of it.
type Case struct {
	Name     string   `toml:"name"`
	Hook     abi.Hook `toml:"hook"`
	Settings tree     `toml:"settings"`
	// Input is laid over the hook's sample document.
	Input tree `toml:"input"`
	// Want is a part of the answer. Fails says that there must be no valid one.
	Want  tree `toml:"want"`
	Fails bool `toml:"fails"`

	document []byte
}

// ReadCases reads a project's cases.
func ReadCases(dir string) ([]Case, error) {
	file := filepath.Join(dir, CasesFile)
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("%w; docs/policies.md shows how to write cases", err)
	}
	data = text.UTF8(data)
	var table struct {
		Cases []Case `toml:"case"`
	}
	err = toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(&table)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return nil, fmt.Errorf("%s:%d: %s is not a key; a [[case]] has name, hook, settings, input, want and fails", file, line, strings.Join(unknown.Errors[0].Key(), "."))
	} else if at, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := at.Position()
		return nil, fmt.Errorf("%s:%d: %s", file, line, text.SyntaxCause(data, line, strings.TrimPrefix(err.Error(), "toml: ")))
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if len(table.Cases) == 0 {
		return nil, fmt.Errorf("%s has no [[case]]; add one", file)
	}
	for i := range table.Cases {
		c := &table.Cases[i]
		if c.Name == "" {
			c.Name = fmt.Sprint("case ", i+1)
		}
		if err := c.prepare(); err != nil {
			return nil, fmt.Errorf("%s:%d: %q: %w", file, headerLine(data, i), c.Name, err)
		}
	}
	return table.Cases, nil
}

// headerLine is the line on which the case with an index begins.
func headerLine(data []byte, index int) int {
	for i, line := range strings.Split(string(data), "\n") {
		if strings.HasPrefix(strings.ReplaceAll(strings.TrimSpace(line), " ", ""), "[[case]]") {
			if index--; index < 0 {
				return i + 1
			}
		}
	}
	return 1
}

// CheckHook fails unless a name is a hook's.
func CheckHook(hook abi.Hook) error {
	if !slices.Contains(abi.Hooks(), hook) {
		return fmt.Errorf("%q is not a hook; choose one of %v", hook, abi.Hooks())
	}
	return nil
}

func (c *Case) prepare() (err error) {
	if err := CheckHook(c.Hook); err != nil {
		return err
	}
	if c.Fails == (len(c.Want) > 0) {
		return errors.New(`it needs either want, such as want.action = "allow", or fails = true`)
	}
	sample, _ := jsonschema.UnmarshalJSON(bytes.NewReader(policyhooks.Sample(c.Hook))) // it is compiled in
	if err := overlay(sample.(tree), c.Input, "input"); err != nil {
		return err
	}
	if c.Settings != nil {
		sample.(tree)["settings"] = c.Settings
	}
	if c.document, err = json.Marshal(sample); err != nil {
		return err
	}
	return policyhooks.CheckDocument(c.Hook, c.document)
}

// overlay refuses a field that the sample lacks: misspelt, it would change
// nothing, and the case would test something else than it says.
func overlay(sample, changes tree, path string) error {
	for name, change := range changes {
		was, known := sample[name]
		if !known {
			return fmt.Errorf("%s.%s is not a field of the document; the samples folder shows those that are", path, name)
		}
		inner, isTable := was.(tree)
		changed, changesTable := change.(tree)
		list, _ := was.([]any)
		items, changesList := change.([]any)
		switch {
		case isTable && changesTable && name != "settings" && name != "input":
			if err := overlay(inner, changed, path+"."+name); err != nil {
				return err
			}
			continue
		case changesList && len(list) > 0:
			// Each table in a list starts from the sample's first.
			for i, item := range items {
				if changed, isTable := item.(tree); isTable {
					fresh, _ := asJSON(list[0]).(tree)
					if items[i] = fresh; fresh != nil {
						if err := overlay(fresh, changed, path+"."+name); err != nil {
							return err
						}
					}
				}
			}
		}
		sample[name] = change
	}
	return nil
}

// asJSON is a deep copy in JSON's own types.
func asJSON(value any) any {
	data, _ := json.Marshal(value)
	copied, _ := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	return copied
}

// Run returns the outcome, and why the case fails; "" if it passes.
func (c Case) Run(p *policyhooks.Policy) (o policyhooks.Outcome, problem string) {
	o = p.Call(c.Hook, c.document)
	switch {
	case !p.Answers(c.Hook), o.Err != nil && !c.Fails:
		return o, o.Err.Error()
	case o.Err == nil && c.Fails:
		return o, fmt.Sprintf("got %s, want no valid answer", o.Answer)
	case o.Err == nil && !within(asJSON(c.Want), asJSON(o.Answer)):
		want, _ := json.Marshal(c.Want)
		return o, fmt.Sprintf("got %s, want %s", o.Answer, want)
	}
	return o, ""
}

func within(want, got any) bool {
	wanted, isTable := want.(tree)
	if !isTable {
		return reflect.DeepEqual(want, got)
	}
	has, _ := got.(tree)
	for name, each := range wanted {
		if !within(each, has[name]) {
			return false
		}
	}
	return true
}
