package main

import (
	"fmt"
	"slices"
	"strings"
)

// The older command line has no verbs, and spells its flags with one dash.
var (
	legacySwitches = map[string][]string{
		"oneshot": {"once"}, "check": {"check"}, "install-skills": {"skills", "install"},
	}
	legacyModes = map[string][]string{
		"orchestrate": {"serve"}, "hash": {"hash"}, "remote-execute": {"worker"},
	}
)

// modernArguments translates the older spellings, and leaves others as they are.
func modernArguments(args []string) ([]string, error) {
	var chosen, rest []string
	hasVerb, hasConfig := false, false
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if arg == "--" {
			rest = append(rest, args[i:]...)
			break
		}
		name, value, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if !strings.HasPrefix(arg, "-") || len(name) < 2 || strings.ContainsAny(name, " /.") {
			hasVerb = hasVerb || !strings.HasPrefix(arg, "-")
			rest = append(rest, arg)
			continue
		}
		if (name == "mode" || name == "config") && !hasValue && i+1 < len(args) {
			i++
			value, hasValue = args[i], true
		}
		meant := legacySwitches[name]
		switch {
		case name == "mode" && !hasVerb:
			if meant = legacyModes[value]; meant == nil {
				return nil, fmt.Errorf("-mode=%s is not a mode; the modes are orchestrate, hash and remote-execute", value)
			}
		case meant == nil || hasVerb:
			hasConfig = hasConfig || name == "config"
			if arg = "--" + name; hasValue {
				arg += "=" + value
			}
			rest = append(rest, arg)
			continue
		case hasValue && (value == "false" || value == "0"):
			continue
		}
		// The service is what the others vary.
		if chosen == nil || chosen[0] == "serve" {
			chosen = meant
		} else if meant[0] != "serve" && !slices.Equal(chosen, meant) {
			return nil, fmt.Errorf("%s cannot be combined with the flag for %s; run them one after the other", arg, strings.Join(chosen, " "))
		}
	}
	if chosen == nil && !hasVerb && hasConfig && len(rest) == 1 {
		chosen = []string{"serve"}
	}
	return append(chosen, rest...), nil
}
