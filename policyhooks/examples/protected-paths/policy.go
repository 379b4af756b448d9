// This policy holds a result that concerns protected paths until an operator
// has read it. A review of them can disclose a weakness in public.
//
//	settings = { paths = [".github/workflows", "auth/", "*.pem"] }
//
// A pattern with a slash inside it starts at the repository's root. One without
// matches a file or folder of that name anywhere.
package main

import (
	"path"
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
		touched = append(touched, change.Path, change.OldPath)
	}
	for _, finding := range in.Result.Findings {
		touched = append(touched, finding.Path)
	}
	for _, pattern := range s.Paths {
		for _, file := range touched {
			if matches(strings.Trim(pattern, "/"), file) {
				return pdk.Hold(file + " is protected")
			}
		}
	}
	return pdk.Allow()
}

func matches(pattern, file string) bool {
	for ; file != "." && file != "/" && file != ""; file = path.Dir(file) {
		name := file
		if !strings.Contains(pattern, "/") {
			name = path.Base(file)
		}
		if matched, err := path.Match(strings.ToLower(pattern), strings.ToLower(name)); err != nil {
			panic(pattern + ": " + err.Error())
		} else if matched {
			return true
		}
	}
	return false
}

func main() {}
