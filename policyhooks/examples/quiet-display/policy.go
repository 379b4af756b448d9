// This policy cuts the live display down to the model's commands, the outcome
// and whatever went wrong.
package main

import (
	"strings"

	"github.com/minion-appliance/minion/policyhooks/abi"
	"github.com/minion-appliance/minion/policyhooks/pdk"
)

func init() { pdk.OnEvent(render) }

func render(in abi.EventInput, _ pdk.NoSettings) abi.Rendering {
	switch event := in.Event; event.Kind {
	case "tool":
		first, _, _ := strings.Cut(strings.TrimPrefix(event.Text, "cd /checkout; "), "\n")
		return pdk.Styled("· "+first, abi.Dim)
	case "say", "result", "metered", "acknowledged", "started", "call_opened", "call_closed", "write_issued":
		return pdk.Hide()
	}
	return pdk.Default()
}

func main() {}
