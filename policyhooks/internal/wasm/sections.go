package wasm

import (
	"fmt"
	"strings"
)

func valueType(r *reader) byte {
	t := r.byte()
	if !isValueType(t) {
		r.fail("it uses the type %#x; %s", t, featureHint)
	}
	return t
}

func isValueType(t byte) bool { return (t >= f64 && t <= i32) || t == funcRef || t == externRef }

const featureHint = "build it without SIMD, threads, exceptions, tail calls and garbage collection"

func (w *rewriter) readTypes(r *reader) {
	r.each("types", maxItems, func() {
		before := r.data
		if form := r.byte(); form != 0x60 {
			r.fail("it has a type of the form %#x; %s", form, featureHint)
		}
		w.parameters = append(w.parameters, r.each("parameters", maxParameters, func() { valueType(r) }))
		w.mostResults = max(w.mostResults, r.each("results in a type", maxCarried, func() { valueType(r) }))
		w.types.add(r.since(before)...)
	})
}

func (w *rewriter) readImports(r *reader) {
	w.imported = r.each("imports", maxGlobals, func() {
		module, name := r.sized(), r.sized()
		if kind := r.byte(); string(module) != WASI || kind != functionExport {
			r.fail("it imports %.60q from %.60q, and a policy may import only the functions of WASI preview 1", name, module)
		}
		r.u32()
	})
}

func (w *rewriter) readFunctions(r *reader) {
	r.each("functions", maxItems, func() {
		signature := r.u32()
		if signature >= w.types.count {
			r.fail("a function has no type")
		}
		w.signatures = append(w.signatures, signature)
		w.functions.add(appendU32(nil, signature)...)
	})
}

// bound rewrites the limits of a memory or table so that it cannot grow past most.
func bound(r *reader, most uint32, tooLarge func(least uint32)) []byte {
	flags, least := r.byte(), r.u32()
	switch {
	case flags > 1:
		r.fail("it has a shared or 64-bit memory or table; %s", featureHint)
	case least > most:
		tooLarge(least)
	case flags == 1:
		most = min(most, r.u32())
	}
	return appendU32(appendU32([]byte{1}, least), most)
}

func (w *rewriter) boundTables(r *reader) {
	var tables vector
	r.each("tables", maxTables, func() {
		tables.add(append([]byte{valueType(r)}, bound(r, maxTableEntries, func(least uint32) {
			r.fail("it has a table of %d entries, and the limit is %d", least, maxTableEntries)
		})...)...)
	})
	w.sections[tableSection] = tables.bytes()
}

func (w *rewriter) boundMemory(r *reader) {
	var memories vector
	if r.each("memories", 1, func() {
		memories.add(bound(r, w.maxPages, func(least uint32) {
			r.fail("it starts with %d MiB of memory, and the limit is %d; raise memory_mib", (least+15)/16, w.maxPages/16)
		})...)
	}) == 0 {
		r.fail("it has no memory")
	}
	w.sections[memorySection] = memories.bytes()
}

const (
	functionExport = 0
	globalExport   = 3
)

func (w *rewriter) export(name string, kind byte, index uint32) {
	w.exports.add(appendU32(append(appendSized(nil, []byte(name)), kind), index)...)
}

func (w *rewriter) readExports(r *reader) {
	r.each("exports", maxItems, func() {
		name, kind, index := string(r.sized()), r.byte(), r.u32()
		if strings.HasPrefix(name, reserved) {
			r.fail("it exports %.60q, and such names are the host's", name)
		}
		w.export(name, kind, index)
	})
}

// constant reads an initial value, and returns it if it is an i32.
func constant(r *reader) (value int32, isI32 bool) {
	switch op := r.byte(); op {
	case opI32Const:
		value, isI32 = r.s32(), true
	case opI64Const, opF32Const, opF64Const, opRefNull, opRefFunc:
		skipImmediates(r, op)
	default:
		r.fail("an initial value is not a constant")
	}
	if r.byte() != opEnd {
		r.fail("an initial value is not a constant")
	}
	return value, isI32
}

func (w *rewriter) readGlobals(r *reader) {
	r.each("globals", maxGlobals, func() {
		before := r.data
		kind, mutable := valueType(r), r.byte() != 0
		constant(r)
		index := w.globals.add(r.since(before)...)
		if name := fmt.Sprint(reserved, "global:", index); mutable && kind >= f64 {
			w.export(name, globalExport, index)
			w.Globals = append(w.Globals, name)
		} else if mutable {
			w.Restorable = false // a reference means nothing in another instance
		}
	})
}

// readElements changes nothing. It bounds the work of instantiating.
func (w *rewriter) readElements(r *reader) {
	left := uint32(maxTableEntries)
	r.each("element segments", maxGlobals, func() {
		const inactive, explicit, expressions = 1, 2, 4
		flags := r.u32()
		if flags > 7 {
			r.fail("an element segment is of an unknown kind")
		}
		if flags&(inactive|explicit) == explicit {
			r.u32() // the table
		}
		if flags&inactive == 0 {
			constant(r)
		}
		if flags&(inactive|explicit) != 0 && flags&expressions != 0 {
			valueType(r)
		} else if flags&(inactive|explicit) != 0 {
			r.byte()
		}
		left -= r.each("more table elements", left, func() {
			if flags&expressions != 0 {
				constant(r)
			} else {
				r.u32()
			}
		})
	})
}

// takeData moves the active segments out of the module. An empty one, which is
// what an active one becomes once it has been written, keeps each index.
func (w *rewriter) takeData(r *reader) {
	const active, passive, activeInMemory = 0, 1, 2
	var segments vector
	r.each("data segments", maxItems, func() {
		switch flags := r.u32(); {
		case flags == passive:
			segments.add(appendSized([]byte{passive}, r.sized())...)
		case flags == active, flags == activeInMemory && r.u32() == 0:
			address, ok := constant(r)
			if !ok {
				r.fail("a data segment has no address")
			}
			w.Data = append(w.Data, Segment{uint32(address), r.sized()})
			segments.add(passive, 0)
		default:
			r.fail("a data segment is of an unknown kind")
		}
	})
	// Code can name a segment only if the module states their number.
	if count, named := w.sections[dataCountSection]; !named {
		delete(w.sections, dataSection)
	} else if stated := (&reader{data: count}); stated.u32() != segments.count || stated.err != nil || stated.more() {
		r.fail("the number of data segments is wrong")
	} else {
		w.sections[dataSection] = segments.bytes()
	}
}
