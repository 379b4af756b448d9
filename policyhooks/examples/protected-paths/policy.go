// This policy holds a result that concerns protected paths until an operator
// has read it. A review of them can disclose a weakness in public.
//
//	settings = { paths = [".github/workflows", "auth/", "*.pem"] }
//
// A pattern with a slash inside it starts at the repository's root, and ** in it
// stands for any number of folders. One without matches a file or folder of that
// name anywhere. Letter case is ignored.
package main

import (
	"path"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/policyhooks/abi"
	"github.com/minion-appliance/minion/policyhooks/pdk"
)

type settings struct {
	Paths []string `json:"paths"`
}

func init() { pdk.OnPublication(admit) }

func admit(in abi.PublicationInput, s settings) abi.Admission {
	var touched []string
	for _, change := range in.Result.Changes {
		if touched = append(touched, change.Path); change.OldPath != change.Path {
			touched = append(touched, change.OldPath)
		}
	}
	for _, finding := range in.Result.Findings {
		touched = append(touched, finding.Path)
	}
	var patterns [][]string
	for _, written := range s.Paths {
		pattern := strings.Split(strings.ToLower(strings.Trim(written, "/")), "/")
		if _, err := path.Match(written, ""); err != nil {
			panic(written + ": " + err.Error())
		} else if len(pattern) == 1 {
			pattern = []string{"**", pattern[0]}
		}
		patterns = append(patterns, pattern)
	}
	for _, file := range touched {
		parts := strings.Split(strings.ToLower(file), "/")
		if slices.ContainsFunc(patterns, func(pattern []string) bool { return matches(pattern, parts) }) {
			return pdk.Hold(file + " is protected")
		}
	}
	return pdk.Allow()
}

// matches reports whether a path, or a folder that holds it, fits a pattern.
func matches(pattern, parts []string) bool {
	switch {
	case len(pattern) == 0:
		return true
	case len(parts) == 0:
		return false
	case pattern[0] == "**":
		return matches(pattern[1:], parts) || matches(pattern, parts[1:])
	}
	return fits(pattern[0], parts[0]) && matches(pattern[1:], parts[1:])
}

// fits spares the usual patterns the fuel that path.Match takes.
func fits(pattern, name string) bool {
	if suffix, starred := strings.CutPrefix(pattern, "*"); !strings.ContainsAny(suffix, `*?[\`) {
		return name == pattern || (starred && strings.HasSuffix(name, suffix))
	}
	matched, _ := path.Match(pattern, name) // the pattern has been checked
	return matched
}

func main() {}
