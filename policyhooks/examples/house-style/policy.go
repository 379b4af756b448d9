// This policy tells the model how the team likes its reviews, and gives each
// one a verdict line and a footer.
//
//	settings = { guidance = "Write British English.", footer = "A person must approve as well." }
package main

import (
	"slices"
	"strings"

	"github.com/minion-appliance/minion/policyhooks/abi"
	"github.com/minion-appliance/minion/policyhooks/pdk"
)

type settings struct {
	Guidance string `json:"guidance"`
	Footer   string `json:"footer"`
}

func init() {
	pdk.OnGuidance(guide)
	pdk.OnReply(reply)
}

func guide(in abi.GuidanceInput, s settings) abi.Rendering {
	if s.Guidance == "" {
		return pdk.Default()
	}
	return pdk.Text(paragraphs(in.Guidance.Text, s.Guidance))
}

func reply(in abi.ReplyInput, s settings) abi.Rendering {
	verdict := "**✅ Nothing serious found**"
	if slices.ContainsFunc(in.Reply.Result.Findings, func(f abi.Finding) bool { return f.Severity == "critical" || f.Severity == "high" }) {
		verdict = "**🛑 Changes needed**"
	}
	return pdk.Text(paragraphs(verdict, in.Reply.Body, s.Footer))
}

func paragraphs(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n")
}

func main() {}
