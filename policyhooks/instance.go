package policyhooks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/minion-appliance/minion/policyhooks/internal/wasm"
)

// An instance serves one call at a time.
type instance struct {
	api.Module
	policy *Policy
	ctx    context.Context // leads the WASI functions to the instance
	memory *memory

	fuel, reserve, stack api.MutableGlobal
	limit                int64
	world                world
	stderr               []byte
	halted               error // why a WASI function ended the call
}

// A snapshot is the whole state of an instance that has been initialised.
type snapshot struct {
	memory  image
	globals []uint64
	world   world
}

type instanceKey struct{}

var anonymous = wazero.NewModuleConfig().WithName("").WithStartFunctions()

// instantiate returns an instance in the state that initialisation leaves.
func (p *Policy) instantiate(ctx context.Context) (_ *instance, err error) {
	select {
	case in := <-p.idle:
		in.memory.reset(p.fresh.memory)
		in.restore(p.fresh)
		return in, nil
	default:
	}
	in := &instance{policy: p}
	in.ctx = context.WithValue(ctx, instanceKey{}, in)
	var initial image
	if p.fresh != nil {
		initial = p.fresh.memory
	}
	if in.memory, err = p.memories.take(initial); err != nil {
		return nil, err
	}
	allocator := experimental.MemoryAllocatorFunc(func(_, _ uint64) experimental.LinearMemory { return in.memory })
	if in.Module, err = p.runtime.InstantiateModule(experimental.WithMemoryAllocator(ctx, allocator), p.compiled, anonymous); err != nil {
		p.memories.give(in.memory, 0)
		return nil, fmt.Errorf("it cannot be instantiated: %w", err)
	}
	in.fuel, in.reserve, in.stack = in.global(wasm.Fuel), in.global(wasm.Reserve), in.global(wasm.Stack)
	if p.fresh != nil {
		in.restore(p.fresh)
	} else if err := in.setUp(); err != nil {
		defer in.close()
		return nil, errors.New("its initialisation failed: " + Outcome{Err: err, Stderr: in.printed()}.Failure())
	}
	return in, nil
}

func (in *instance) global(name string) api.MutableGlobal {
	return in.ExportedGlobal(name).(api.MutableGlobal)
}

func (in *instance) setUp() error {
	for _, segment := range in.policy.module.Data {
		if !in.Memory().Write(segment.Address, segment.Bytes) {
			return errors.New("its data does not fit its memory")
		}
	}
	in.refuel(initFactor * max(in.policy.fuel, DefaultFuel))
	for _, name := range []string{wasm.Start, initExport} {
		if in.ExportedFunction(name) != nil {
			if _, err := in.call(name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (in *instance) snapshot() *snapshot {
	all, _ := in.Memory().Read(0, in.Memory().Size())
	s := &snapshot{memory: newImage(all), world: in.world}
	for _, name := range in.policy.module.Globals {
		s.globals = append(s.globals, in.global(name).Get())
	}
	return s
}

// restore finds the image in memory already, and has only to claim it.
func (in *instance) restore(s *snapshot) {
	in.Memory().Grow((uint32(s.memory.size()) - in.Memory().Size()) / wasm.PageBytes)
	for i, name := range in.policy.module.Globals {
		in.global(name).Set(s.globals[i])
	}
	in.world = s.world
}

// release keeps an instance whose whole state the snapshot can put back, which
// saves filling its table again. Memory cannot shrink, so one that grew goes.
func (in *instance) release(answered bool) {
	if fresh := in.policy.fresh; answered && fresh != nil && in.memory.used == fresh.memory.size() {
		select {
		case in.policy.idle <- in:
			return
		default:
		}
	}
	in.close()
}

func (in *instance) close() {
	_ = in.Close(in.ctx) // it has no files to flush
	usual := 0
	if in.policy.fresh != nil {
		usual = in.policy.fresh.memory.size()
	}
	in.policy.memories.give(in.memory, usual)
}

func (in *instance) refuel(units int64) {
	in.limit = units
	in.fuel.Set(0)
	in.reserve.Set(uint64(units))
}

func (in *instance) fuelLeft() int64 { return int64(in.fuel.Get()) + int64(in.reserve.Get()) }

func (in *instance) printed() string { return strings.ToValidUTF8(string(in.stderr), "\uFFFD") }

// call runs an export, and says why if that fails.
func (in *instance) call(name string, arguments ...uint64) (uint64, error) {
	in.stack.Set(stackBytes)
	results, err := in.ExportedFunction(name).Call(in.ctx, arguments...)
	switch {
	case in.halted != nil:
		return 0, in.halted
	case in.fuelLeft() < 0:
		return 0, fmt.Errorf("it used up its %d units of fuel; it has a loop without an end, or needs more fuel for a document like this", in.limit)
	case int32(in.stack.Get()) < 0:
		return 0, errors.New("its calls are nested too deeply")
	case err != nil:
		trap, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "wasm error: "), "\n")
		return 0, fmt.Errorf("it trapped (%s)%s", trap, in.memoryHint())
	case len(results) == 0:
		return 0, nil
	}
	return results[0], nil
}

func (in *instance) memoryHint() string {
	if limit := in.policy.memories.size; int(in.Memory().Size()) > limit/2 || bytes.Contains(in.stderr, []byte("out of memory")) {
		return fmt.Sprintf(", perhaps for want of memory; the limit is %d MiB (memory_mib)", limit>>20)
	}
	return ""
}
