// This policy blocks recursive deletes and the reading of .env files, and tells
// a model whose commands keep failing to think again.
//
//	settings = { max_failures = 3 }
//
// It is a guard rail against a careless model. A hostile one can spell a command
// in endless ways; the sandbox is what stops that.
package main

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/minion-appliance/minion/policyhooks/abi"
	"github.com/minion-appliance/minion/policyhooks/pdk"
)

type settings struct {
	MaxFailures int `json:"max_failures"` // default 3
}

var (
	recursiveDelete = regexp.MustCompile(`\brm(\s+[^\s;&|]+)*?\s+(-[a-zA-Z]*[rR]|--recursive)|\bfind\b[^;&|]*\s-delete\b|\bgit\s+clean\b`)
	envFile         = regexp.MustCompile(`(?:^|[^\w.)\]])\.env(\.[\w.-]+)?(?:$|[^\w.-])`)
	// In code mode a command stands in a JavaScript string.
	unescape = strings.NewReplacer(`\n`, ";", `\t`, " ", "\n", ";")
)

func init() { pdk.OnToolCall(admit) }

func admit(in abi.ToolCallInput, s settings) abi.Admission {
	call := in.ToolCall
	script := unescape.Replace(call.Command + "\n" + call.Code)
	// The block counts as a failure too, so the call after it gets its chance.
	if failures := call.ConsecutiveFailures; failures > 0 && failures%cmp.Or(s.MaxFailures, 3) == 0 {
		return pdk.Block(fmt.Sprintf("the last %d calls failed; work out why before you run anything else, or answer with what you have", failures))
	}
	if recursiveDelete.MatchString(script) {
		return pdk.Block("recursive deletes are not allowed; remove files by name, or use a new folder")
	}
	for _, match := range envFile.FindAllStringSubmatch(script, -1) {
		if suffix := match[1]; suffix != ".example" && suffix != ".sample" && suffix != ".template" {
			return pdk.Block(".env files may hold secrets, and are not to be read")
		}
	}
	return pdk.Allow()
}

func main() {}
