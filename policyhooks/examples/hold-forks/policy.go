// This policy has an operator approve work on pull requests from forks, whose
// code anyone may have written. A label that a maintainer sets can stand in.
//
//	settings = { trusted_label = "safe to review" }
package main

import (
	"slices"

	"github.com/minion-appliance/minion/policyhooks/abi"
	"github.com/minion-appliance/minion/policyhooks/pdk"
)

type settings struct {
	TrustedLabel string `json:"trusted_label"`
}

func init() { pdk.OnRequest(admit) }

func admit(in abi.RequestInput, s settings) abi.Admission {
	if thread := in.Request.Thread; thread.FromFork && !slices.Contains(thread.Labels, s.TrustedLabel) {
		return pdk.Hold("the pull request comes from a fork")
	}
	return pdk.Allow()
}

func main() {}
