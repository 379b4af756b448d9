package pdk

import (
	"os"
	"unsafe"

	"github.com/minion-appliance/minion/policyhooks/abi"
)

// These keep from the collector what the host has the address of.
var input, output []byte

func address(data []byte) uint32 { return uint32(uintptr(unsafe.Pointer(unsafe.SliceData(data)))) }

func serve(hook abi.Hook) uint64 {
	var err error
	if output, err = Answer(hook, input); err != nil {
		_, _ = os.Stderr.WriteString(err.Error() + "\n")
		os.Exit(1)
	}
	return uint64(address(output))<<32 | uint64(len(output))
}

//go:wasmexport minion_abi_v1
func version() {}

//go:wasmexport minion_alloc
func alloc(size uint32) uint32 {
	input = make([]byte, size)
	return address(input)
}

// Go exports every hook below, so this tells the host which ones are meant.
//
//go:wasmexport minion_hooks
func hooks() (mask uint32) {
	for bit, hook := range abi.Hooks() {
		if handlers[hook] != nil {
			mask |= 1 << bit
		}
	}
	return mask
}

//go:wasmexport admit_request
func admitRequest(_, _ uint32) uint64 { return serve(abi.AdmitRequest) }

//go:wasmexport admit_tool_call
func admitToolCall(_, _ uint32) uint64 { return serve(abi.AdmitToolCall) }

//go:wasmexport admit_publication
func admitPublication(_, _ uint32) uint64 { return serve(abi.AdmitPublication) }

//go:wasmexport render_guidance
func renderGuidance(_, _ uint32) uint64 { return serve(abi.RenderGuidance) }

//go:wasmexport render_reply
func renderReply(_, _ uint32) uint64 { return serve(abi.RenderReply) }

//go:wasmexport render_event
func renderEvent(_, _ uint32) uint64 { return serve(abi.RenderEvent) }
