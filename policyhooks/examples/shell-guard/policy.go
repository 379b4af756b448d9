// This policy blocks recursive deletes and the reading of .env files, and tells
// a model whose commands keep failing to think again.
//
//	settings = { max_failures = 3 }
//
// It is a guard rail against a careless model. A hostile one can spell a command
// in endless ways; the sandbox is what stops that.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/policyhooks/abi"
	"github.com/minion-appliance/minion/policyhooks/pdk"
)

type settings struct {
	MaxFailures int `json:"max_failures"` // default 3
}

func init() { pdk.OnToolCall(admit) }

func admit(in abi.ToolCallInput, s settings) abi.Admission {
	call := in.ToolCall
	// The block counts as a failure too, so the call after it gets its chance.
	if failures := call.ConsecutiveFailures; failures > 0 && failures%cmp.Or(s.MaxFailures, 3) == 0 {
		return pdk.Block(fmt.Sprintf("the last %d calls failed; work out why before you run anything else, or answer with what you have", failures))
	}
	// In code mode a command stands in a JavaScript string. Scanning costs fuel, so
	// only the commands that could matter are taken apart.
	script := strings.ReplaceAll(call.Command+"\n"+call.Code+"\n"+files(call), `\n`, "\n")
	for _, separator := range []string{";", "&", "|"} {
		script = strings.ReplaceAll(script, separator, "\n")
	}
	for command := range strings.Lines(script) {
		if slices.ContainsFunc([]string{"rm ", "-delete", "git clean", ".env"}, func(hint string) bool { return strings.Contains(command, hint) }) {
			if reason := objection(strings.FieldsFunc(command, func(r rune) bool { return r <= ' ' || strings.ContainsRune("\"'`\\(){}<>=,:", r) })); reason != "" {
				return pdk.Block(reason)
			}
		}
	}
	return pdk.Allow()
}

// files names those that one of Claude's file tools, such as Read or Grep, is to open.
func files(call abi.ToolCall) string {
	if call.Command+call.Code != "" || !bytes.Contains(call.Input, []byte(".env")) {
		return ""
	}
	var input struct {
		File string `json:"file_path"`
		Path string `json:"path"`
		Glob string `json:"glob"`
	}
	_ = json.Unmarshal(call.Input, &input) // what does not fit is left empty
	return input.File + "\n" + input.Path + "\n" + input.Glob
}

func objection(words []string) string {
	removing, previous := false, ""
	for _, word := range words {
		name := path.Base(word)
		recursive := word == "--recursive" || (word[0] == '-' && !strings.HasPrefix(word, "--") && strings.ContainsAny(word, "rR"))
		switch suffix, isEnv := strings.CutPrefix(name, ".env"); {
		case removing && recursive, word == "-delete", previous == "git" && word == "clean":
			return "recursive deletes are not allowed; remove files by name, or use a new folder"
		case isEnv && (suffix == "" || suffix[0] == '.') && suffix != ".example" && suffix != ".sample" && suffix != ".template":
			return ".env files may hold secrets, and are not to be read"
		}
		removing, previous = removing || name == "rm", name
	}
	return ""
}

func main() {}
