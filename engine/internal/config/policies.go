package config

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/minion-appliance/minion/policyhooks"
)

// A Policy is a module and how to run it.
type Policy struct {
	Name, Module string
	SHA256       string // empty if it is not pinned
	Fuel         int64
	MemoryMiB    int
	Settings     json.RawMessage
	// Uploaded says that the module is in the store, and Module is empty.
	Uploaded bool
}

var digestPattern = regexp.MustCompile(`^([0-9a-f]{64})?$`)

// PolicyName is what a module is called unless it is given a name: its file's,
// or its folder's if it is just policy.wasm.
func PolicyName(module string) string {
	name := strings.TrimSuffix(filepath.Base(module), ".wasm")
	if name == "policy" {
		return filepath.Base(filepath.Dir(module))
	}
	return name
}

func (l *loader) policies(written []filePolicy) (all []Policy) {
	for i, f := range written {
		key := element("policies", i)
		p := Policy{
			Module: l.place(f.Module), SHA256: strings.TrimPrefix(strings.ToLower(strings.TrimSpace(f.SHA256)), "sha256:"), Settings: f.Settings,
			Fuel:      l.number(key+".fuel", f.Fuel, policyhooks.DefaultFuel, 1, policyhooks.MaxFuel),
			MemoryMiB: int(l.number(key+".memory_mib", f.MemoryMiB, policyhooks.DefaultMemoryMiB, 1, policyhooks.MaxMemoryMiB)),
		}
		if p.Name = cmp.Or(f.Name, PolicyName(p.Module)); f.Module == "" {
			l.fail(key+".module", "must be the path of a .wasm file; `minion policy build` makes one")
		}
		if !digestPattern.MatchString(p.SHA256) {
			l.fail(key+".sha256", "must be 64 hexadecimal digits; `minion policy check %s` prints them", f.Module)
		}
		all = append(all, p)
	}
	return all
}

// models reads other choices of a model for a role.
func (l *loader) models(key string, written []fileRole, role Role) (all []Role) {
	for i, choice := range written {
		key := element(key, i)
		if choice.Model == "" {
			l.fail(key+".model", "must be set")
		}
		all = append(all, Role{
			Provider: role.Provider, Unlisted: role.Unlisted,
			Model: l.modelName(key+".model", choice.Model), Effort: strings.ToLower(l.modelName(key+".effort", choice.Effort)),
		})
	}
	return all
}
