// This policy blocks requests on threads whose title starts with "Draft:".
package main

import (
	"strings"

	"github.com/minion-appliance/minion/policyhooks/abi"
	"github.com/minion-appliance/minion/policyhooks/pdk"
)

func init() { pdk.OnRequest(admit) }

func admit(in abi.RequestInput, _ struct{}) abi.Admission {
	if strings.HasPrefix(in.Request.Thread.Title, "Draft:") {
		return pdk.Block("it is a draft")
	}
	return pdk.Allow()
}

func main() {} // never run
