package policyhooks

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// An Outcome is what came of one call.
type Outcome struct {
	// Answer is valid for the hook, or else nil, and Err says why.
	Answer json.RawMessage
	Err    error

	Stderr      string // the start of what it printed
	Fuel        int64  // what it used
	FuelLimit   int64
	MemoryBytes int
}

// Failure is Err, with the first thing that the module printed.
func (o Outcome) Failure() string {
	if first, _, _ := strings.Cut(strings.TrimSpace(o.Stderr), "\n"); first != "" {
		return fmt.Sprintf("%v; it printed: %s", o.Err, text.Line(first, 300))
	}
	return o.Err.Error()
}

// Admission is the answer to an admit hook. It fails closed: without a valid
// answer it blocks, or holds a result that has been paid for.
func (o Outcome) Admission(hook abi.Hook) (a abi.Admission) {
	if o.Err == nil && json.Unmarshal(o.Answer, &a) == nil {
		a.Reason = text.Clip(a.Reason, maxReasonBytes)
		return a
	}
	if a = (abi.Admission{Action: abi.Block, Reason: "a policy failed"}); hook == abi.AdmitPublication {
		a.Action = abi.Hold
	}
	return a
}

// Rendering is the answer to a render hook. It fails open, to the default.
func (o Outcome) Rendering() (r abi.Rendering) {
	if o.Err == nil && json.Unmarshal(o.Answer, &r) == nil {
		return r
	}
	return abi.Rendering{Action: abi.Default}
}

// Call puts a JSON document to one of the policy's hooks. It cannot be
// cancelled, and need not be: fuel ends it.
func (p *Policy) Call(hook abi.Hook, document []byte) (o Outcome) {
	if !p.Answers(hook) {
		return Outcome{Err: fmt.Errorf("it does not answer %s, only %v", hook, p.hooks)}
	}
	p.slots <- struct{}{}
	defer func() { <-p.slots }()
	in, err := p.instantiate(context.Background())
	if err != nil {
		return Outcome{Err: err}
	}
	defer func() { in.release(o.Err == nil) }()
	in.stderr = nil
	in.refuel(p.fuel + fuelPerByte*int64(len(document)))
	answer, err := in.ask(hook, document)
	if err == nil {
		if err = checkAnswer(hook, document, answer); err != nil {
			err = fmt.Errorf("its answer %s is not valid: %w", text.Line(string(answer), 200), err)
		}
	}
	o = Outcome{Err: err, Stderr: in.printed(), Fuel: min(in.limit, in.limit-in.fuelLeft()), FuelLimit: in.limit, MemoryBytes: int(in.Memory().Size())}
	if err == nil {
		o.Answer = bytes.Clone(answer)
	}
	return o
}

// ask returns a view of the instance's memory.
func (in *instance) ask(hook abi.Hook, document []byte) ([]byte, error) {
	address, err := in.call(allocExport, uint64(len(document)))
	if err != nil {
		return nil, err
	}
	if !in.Memory().Write(uint32(address), document) {
		return nil, fmt.Errorf("%s gave room for %d bytes outside its memory", allocExport, len(document))
	}
	packed, err := in.call(string(hook), uint64(uint32(address)), uint64(len(document)))
	if err != nil {
		return nil, err
	}
	if size := uint32(packed); size > maxAnswerBytes {
		return nil, fmt.Errorf("its answer has %d bytes, and the limit is %d", size, maxAnswerBytes)
	}
	answer, ok := in.Memory().Read(uint32(packed>>32), uint32(packed))
	if !ok {
		return nil, fmt.Errorf("its answer lies outside its memory, at %d", packed>>32)
	}
	return answer, nil
}
