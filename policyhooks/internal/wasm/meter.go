package wasm

import "slices"

// What fuel buys. One unit is a call, a turn of a loop, or a straight run of
// code; the rest is priced so that no unit takes much longer than those.
const (
	runLength       = 64 // instructions
	accessLength    = 4  // a load or store counts as so many, since it can miss the cache
	bytesPerUnitLog = 5  // of a bulk operation
	growCost        = 16
	referenceCost   = 256 // wazero allocates for each ref.func, and keeps that with the instance

	// slice is how much is burnt between two returns to Go. Compiled code cannot
	// be preempted, and would hold up the collector and so every goroutine.
	slice = 10_000
)

// added holds the indexes of what metering adds, each after the module's own.
type added struct {
	fuel, reserve, stack uint32 // globals
	pause, bulk          uint32 // functions
}

// An assembly is code that is being written.
type assembly []byte

func (a assembly) op(ops ...byte) assembly                { return append(a, ops...) }
func (a assembly) indexed(op byte, index uint32) assembly { return appendU32(append(a, op), index) }
func (a assembly) number(op byte, n uint32) assembly      { return appendCount(append(a, op), n) }

func (x added) burn(a assembly, units uint32) assembly {
	return a.indexed(opGlobalGet, x.fuel).number(opI64Const, units).op(opI64Sub).indexed(opGlobalSet, x.fuel)
}

func (x added) check(a assembly) assembly {
	return a.indexed(opGlobalGet, x.fuel).number(opI64Const, 0).op(opI64LtS, opIf, noResult).indexed(opCall, x.pause).op(opEnd)
}

// pauseBody takes the next slice from the reserve, or traps if there is none.
// Growing memory by nothing is the cheapest way to return to Go.
func (x added) pauseBody() assembly {
	left := assembly{}.indexed(opGlobalGet, x.reserve).indexed(opGlobalGet, x.fuel).op(opI64Add)
	return assembly{0}.
		op(left...).number(opI64Const, 0).op(opI64LtS, opIf, noResult, opUnreachable, opEnd).
		op(left...).number(opI64Const, slice).op(opI64Sub).indexed(opGlobalSet, x.reserve).
		number(opI64Const, slice).indexed(opGlobalSet, x.fuel).
		number(opI32Const, 0).op(opMemoryGrow, 0, opDrop, opEnd)
}

// bulkBody charges for a length, and returns it.
func (x added) bulkBody() assembly {
	a := assembly{0}.indexed(opGlobalGet, x.fuel).
		indexed(opLocalGet, 0).number(opI32Const, bytesPerUnitLog).op(opI32ShrU, opI64ExtendI32U, opI64Sub).indexed(opGlobalSet, x.fuel)
	return x.check(x.burn(a, 1)).indexed(opLocalGet, 0).op(opEnd)
}

func (w *rewriter) meterCode(r *reader) {
	counter := func(name string, kind, zero byte) uint32 {
		index := w.globals.add(kind, 1, zero, 0, opEnd)
		w.export(name, globalExport, index)
		return index
	}
	helper := func(signature ...byte) uint32 {
		return w.imported + w.functions.add(appendU32(nil, w.types.add(signature...))...)
	}
	w.added = added{
		fuel: counter(Fuel, i64, opI64Const), reserve: counter(Reserve, i64, opI64Const), stack: counter(Stack, i32, opI32Const),
		pause: helper(0x60, 0, 0), bulk: helper(0x60, 1, i32, 1, i32),
	}
	var code vector
	localsLeft := uint32(maxLocals * 100)
	count := r.each("function bodies", uint32(len(w.signatures)), func() {
		f := function{rewriter: w, in: reader{data: r.sized()}, locals: w.parameters[w.signatures[code.count]]}
		if f.meter(); f.in.err != nil {
			r.fail("function %d: %w", w.imported+code.count, f.in.err)
		} else if f.locals > localsLeft {
			r.fail("it has too many local variables")
		}
		localsLeft -= f.locals
		code.add(appendSized(nil, f.out)...)
	})
	if int(count) != len(w.signatures) {
		r.fail("a function has no body")
	}
	code.add(appendSized(nil, w.added.pauseBody())...)
	code.add(appendSized(nil, w.added.bulkBody())...)
	w.sections[codeSection] = code.bytes()
}

// A function is one body that is being metered.
type function struct {
	*rewriter
	in     reader
	out    assembly
	locals uint32 // its own; the next one holds its stack room

	// unpaid is the longest run of instructions, along any path to here, since
	// fuel was last burnt. Each open block knows that for its start and its end.
	unpaid int
	blocks []block
}

type block struct{ atStart, atEnd int }

func (f *function) meter() {
	size := uint32(len(f.in.data))
	var locals vector
	f.in.each("groups of locals", maxLocals, func() {
		before := f.in.data
		count := f.in.u32()
		valueType(&f.in)
		if f.locals += min(count, maxLocals+1); f.locals > maxLocals {
			f.in.fail("it has over %d local variables", maxLocals)
		}
		locals.add(f.in.since(before)...)
	})
	locals.add(1, i32)

	// Each function takes an estimate of its frame from the room that its caller
	// left it, and leaves the rest to those it calls. Nothing is undone on return.
	// Any few bytes of code can leave values that must be kept across a call.
	frame := 64 + 16*f.locals + 2*size*max(1, f.mostResults)
	f.out = assembly(locals.bytes()).
		indexed(opGlobalGet, f.added.stack).number(opI32Const, frame).op(opI32Sub).indexed(opLocalTee, f.locals).
		number(opI32Const, 0).op(opI32LtS, opIf, noResult).indexed(opLocalGet, f.locals).indexed(opGlobalSet, f.added.stack).op(opUnreachable, opEnd)
	f.tick()
	for f.blocks = []block{{}}; len(f.blocks) > 0 && f.in.err == nil; {
		f.instruction()
	}
	if f.in.more() {
		f.in.fail("there is code after its end")
	}
}

// tick burns a unit and checks. Only a loop or a call can go on for ever, so
// elsewhere it is enough to burn.
func (f *function) tick() {
	f.out, f.unpaid = f.added.check(f.added.burn(f.out, 1)), 0
}

func (f *function) instruction() {
	if f.unpaid >= runLength {
		f.out, f.unpaid = f.added.burn(f.out, 1), 0
	}
	before := f.in.data
	op := f.in.byte()
	f.unpaid++
	switch op {
	case opBlock, opLoop, opIf:
		f.open()
	case opElse, opEnd, opBr, opBrIf, opBrTable, opReturn, opUnreachable:
		f.branch(op)
	case opCall, opCallIndirect:
		if index := f.in.u32(); op == opCallIndirect {
			f.in.u32()
		} else if index >= f.added.pause {
			f.in.fail("it calls a function that does not exist")
		}
		f.out = f.out.indexed(opLocalGet, f.locals).indexed(opGlobalSet, f.added.stack)
	case opLocalGet, opLocalSet, opLocalTee:
		if f.in.u32() >= f.locals {
			f.in.fail("it uses a local variable that does not exist")
		}
	case opGlobalGet, opGlobalSet:
		if f.in.u32() >= f.added.fuel {
			f.in.fail("it uses a global that does not exist")
		}
	case opPrefixed:
		f.prefixed()
	default:
		f.plain(op)
	}
	f.out = f.out.op(f.in.since(before)...)
	if op == opLoop {
		f.tick()
	}
}

func (f *function) open() {
	if kind := f.in.data; len(kind) > 0 && kind[0] > noResult && kind[0] < 0x80 {
		valueType(&f.in)
	} else if index := int(f.in.s32()); (index < 0 && kind[0] != noResult) || index >= len(f.parameters) {
		f.in.fail("a block has an unknown type")
	} else if index >= 0 && f.parameters[index] > maxCarried {
		f.in.fail("a block has over %d parameters", maxCarried)
	}
	f.blocks = append(f.blocks, block{atStart: f.unpaid})
}

func (f *function) branch(op byte) {
	jump := func(depth uint32) {
		if int64(depth) >= int64(len(f.blocks)) {
			f.in.fail("it branches out of its function")
			return
		}
		target := &f.blocks[len(f.blocks)-1-int(depth)]
		target.atEnd = max(target.atEnd, f.unpaid)
	}
	switch innermost := f.blocks[len(f.blocks)-1]; op {
	case opElse:
		jump(0)
		f.unpaid = innermost.atStart
	case opEnd:
		// An `if` can go straight from its start to here.
		f.unpaid, f.blocks = max(f.unpaid, innermost.atEnd, innermost.atStart), f.blocks[:len(f.blocks)-1]
	case opBrIf:
		jump(f.in.u32())
	case opBrTable:
		f.in.each("branches in a table", maxItems, func() { jump(f.in.u32()) })
		fallthrough
	case opBr:
		jump(f.in.u32())
		fallthrough
	default:
		f.unpaid = 0 // what follows cannot be reached from here
	}
}

func (f *function) plain(op byte) {
	skipImmediates(&f.in, op)
	switch {
	case op >= opFirstAccess && op <= opLastAccess:
		f.unpaid += accessLength - 1
	case op == opMemoryGrow:
		f.out = f.added.burn(f.out, growCost)
	case op == opRefFunc:
		f.out, f.Restorable = f.added.burn(f.out, referenceCost), false
	case op == opTableSet:
		f.Restorable = false
	}
}

func (f *function) prefixed() {
	op := f.in.u32()
	switch op {
	case memoryInit, memoryCopy, tableInit, tableCopy:
		f.in.u32()
		fallthrough
	case memoryFill, tableFill:
		f.in.u32()
		f.out = f.out.indexed(opCall, f.added.bulk) // the length is the last operand of each
	case tableGrow:
		f.out = f.added.burn(f.out, growCost)
		fallthrough
	case dataDrop, elementDrop, tableSize:
		f.in.u32()
	default:
		if op > lastSaturating {
			f.in.fail("it uses the instruction 0xfc %d, whose cost cannot be counted; %s", op, featureHint)
		}
	}
	if slices.Contains([]uint32{dataDrop, elementDrop, tableInit, tableCopy, tableGrow, tableFill}, op) {
		f.Restorable = false
	}
}
