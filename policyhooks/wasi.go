package policyhooks

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/minion-appliance/minion/policyhooks/internal/wasm"
)

// This is a WASI that has nothing: no files, arguments, environment or sockets,
// and a clock and randomness that repeat. wazero's own would do work, in
// proportion to its arguments, that no fuel pays for.

// A world is the state of an instance's clock and randomness.
type world struct {
	elapsed time.Duration
	random  rand.PCG
}

// WASI's error numbers.
const (
	success  = 0
	badFile  = 8
	badPlace = 21
)

const (
	wasiCallCost     = 32
	wasiBytesPerUnit = 8
	// Sleeping takes no time, and a unit of fuel for each microsecond.
	sleepPerUnit = time.Microsecond
)

var wasiFunctions = map[string]func(in *instance, args []uint64) uint64{
	"args_sizes_get": (*instance).noSizes, "environ_sizes_get": (*instance).noSizes,
	"args_get": succeed, "environ_get": succeed, "sched_yield": succeed,
	"clock_res_get":  func(in *instance, args []uint64) uint64 { return in.put64(args[1], uint64(time.Microsecond)) },
	"clock_time_get": (*instance).clock, "poll_oneoff": (*instance).sleep, "random_get": (*instance).randomise,
	"fd_write": (*instance).print, "proc_exit": (*instance).exit,
}

func succeed(*instance, []uint64) uint64 { return success }

// provideWASI defines the functions that the module imports. wazero's WASI says
// which there are, and is never instantiated.
func (p *Policy) provideWASI(ctx context.Context) error {
	if len(p.compiled.ImportedFunctions()) == 0 {
		return nil
	}
	standard, err := wasi_snapshot_preview1.NewBuilder(p.runtime).Compile(ctx)
	if err != nil {
		return err
	}
	defer standard.Close(ctx)
	ours := p.runtime.NewHostModuleBuilder(wasm.WASI)
	for _, imported := range p.compiled.ImportedFunctions() {
		_, name, _ := imported.Import()
		known := standard.ExportedFunctions()[name]
		if known == nil || signature(known) != signature(imported) {
			return fmt.Errorf("it imports %.60q as %s, which WASI preview 1 does not have", name, signature(imported))
		}
		if slices.Contains(p.imports, name) {
			continue
		}
		p.imports = append(p.imports, name)
		serve := wasiFunctions[name]
		ours.NewFunctionBuilder().WithGoFunction(api.GoFunc(func(ctx context.Context, stack []uint64) {
			in, result := ctx.Value(instanceKey{}).(*instance), uint64(badFile)
			if in.burn(wasiCallCost); serve != nil {
				result = serve(in, stack)
			}
			stack[0] = result
		}), known.ParamTypes(), known.ResultTypes()).Export(name)
	}
	_, err = ours.Instantiate(ctx)
	return err
}

var errOutOfFuel = errors.New("out of fuel")

// burn charges for work that is about to be done. A panic is how a host
// function ends a call in wazero.
func (in *instance) burn(units uint64) {
	if in.fuel.Set(in.fuel.Get() - min(units, math.MaxInt64/2)); in.fuelLeft() < 0 {
		panic(errOutOfFuel)
	}
}

// view pays for a range of memory and returns it.
func (in *instance) view(address, size uint64) ([]byte, bool) {
	in.burn(size / wasiBytesPerUnit)
	if size > math.MaxUint32 {
		return nil, false
	}
	return in.Memory().Read(uint32(address), uint32(size))
}

func low(argument uint64) uint64 { return uint64(uint32(argument)) }

func status(ok bool) uint64 {
	if ok {
		return success
	}
	return badPlace
}

func (in *instance) put32(address uint64, value uint32) uint64 {
	return status(in.Memory().WriteUint32Le(uint32(address), value))
}

func (in *instance) put64(address, value uint64) uint64 {
	return status(in.Memory().WriteUint64Le(uint32(address), value))
}

func (in *instance) noSizes(args []uint64) uint64 { return in.put32(args[0], 0) | in.put32(args[1], 0) }

// clock starts in 2022, whichever is asked for, and moves a little each time.
func (in *instance) clock(args []uint64) uint64 {
	in.world.elapsed += time.Microsecond
	return in.put64(args[2], uint64(time.Date(2022, 1, 1, 0, 0, 0, 0, time.UTC).Add(in.world.elapsed).UnixNano()))
}

// sleep is poll_oneoff. It reports the first subscription as met.
func (in *instance) sleep(args []uint64) uint64 {
	const subscriptionBytes, eventBytes, kindAt, timeoutAt = 48, 32, 8, 24
	subscription, ok := in.view(args[0], subscriptionBytes)
	event, fits := in.view(args[1], eventBytes)
	if !ok || !fits || low(args[2]) == 0 {
		return badPlace
	}
	tag, kind, timeout := binary.LittleEndian.Uint64(subscription), subscription[kindAt], binary.LittleEndian.Uint64(subscription[timeoutAt:])
	if isClock := kind == 0; isClock {
		in.burn(timeout / uint64(sleepPerUnit))
		in.world.elapsed += time.Duration(timeout)
	}
	clear(event)
	binary.LittleEndian.PutUint64(event, tag)
	event[10] = kind
	return in.put32(args[3], 1)
}

func (in *instance) randomise(args []uint64) uint64 {
	buffer, ok := in.view(args[0], low(args[1]))
	for i := range buffer {
		buffer[i] = byte(in.world.random.Uint64())
	}
	return status(ok)
}

// print is fd_write. It takes stdout as stderr.
func (in *instance) print(args []uint64) uint64 {
	if file := low(args[0]); file != 1 && file != 2 {
		return badFile
	}
	pieces, ok := in.view(args[1], 8*low(args[2]))
	var written uint32
	for ; ok && len(pieces) > 0; pieces = pieces[8:] {
		var piece []byte
		piece, ok = in.view(uint64(binary.LittleEndian.Uint32(pieces)), uint64(binary.LittleEndian.Uint32(pieces[4:])))
		in.stderr = append(in.stderr, piece[:min(len(piece), maxStderrBytes-len(in.stderr))]...)
		written += uint32(len(piece))
	}
	return status(ok) | in.put32(args[3], written)
}

func (in *instance) exit(args []uint64) uint64 {
	in.halted = fmt.Errorf("it exited with status %d%s", uint32(args[0]), in.memoryHint())
	panic(in.halted)
}
