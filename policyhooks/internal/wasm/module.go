// Package wasm rewrites a WebAssembly module so that it can be trusted to end.
//
// The rewritten module counts fuel and stack depth in globals of its own, and
// has bounded memory and tables. It does nothing when it is instantiated: its
// data and its start function are left to the host, which can therefore give
// it the state of an earlier instance instead.
//
// This is no validator; wazero validates the result. It has only to refuse
// whatever it cannot account for, and any use of the things that it adds.
package wasm

import (
	"bytes"
	"errors"
)

// Exports that the rewriting adds. The fuel that is left is the sum of Fuel and Reserve.
const (
	reserved = "minion:"
	Fuel     = reserved + "fuel"    // i64
	Reserve  = reserved + "reserve" // i64
	Stack    = reserved + "stack"   // i32: the room that is left; negative after an overflow
	Start    = reserved + "start"   // the start function, if there is one
)

// WASI is the one module that may be imported from.
const WASI = "wasi_snapshot_preview1"

// PageBytes is the unit of memory.
const PageBytes = 64 << 10

// Limits far above what compilers produce.
const (
	maxItems        = 200_000
	maxGlobals      = 10_000
	maxTables       = 4
	maxTableEntries = 100_000
	maxParameters   = 1000
	maxLocals       = 50_000
	// maxCarried bounds what one branch or return moves, at the price of one instruction.
	maxCarried = 8
)

// The sections, by their IDs.
const (
	customSection byte = iota
	typeSection
	importSection
	functionSection
	tableSection
	memorySection
	globalSection
	exportSection
	startSection
	elementSection
	codeSection
	dataSection
	dataCountSection
)

var sectionOrder = []byte{
	typeSection, importSection, functionSection, tableSection, memorySection, globalSection,
	exportSection, startSection, elementSection, dataCountSection, codeSection, dataSection,
}

// The value types.
const (
	i32       = 0x7f
	i64       = 0x7e
	f32       = 0x7d
	f64       = 0x7c
	funcRef   = 0x70
	externRef = 0x6f
)

const header = "\x00asm\x01\x00\x00\x00"

// A Module is a rewritten module.
type Module struct {
	Binary []byte
	// Data is what must be written to memory before anything is called.
	Data []Segment
	// Globals names an export for each mutable global.
	Globals []string
	// Restorable says that memory and Globals are all of its state. If not, it
	// can change a table or drop a segment.
	Restorable bool
}

// A Segment is bytes at an address.
type Segment struct {
	Address uint32
	Bytes   []byte
}

// A rewriter holds a module's sections while they are changed.
type rewriter struct {
	Module
	sections map[byte][]byte
	maxPages uint32

	parameters  []uint32 // how many each type has
	signatures  []uint32 // the type of each function that has code
	mostResults uint32   // of any type
	imported    uint32   // functions

	types, functions, globals, exports vector
	added                              added
}

// Rewrite takes a core module that imports at most WASI, and limits its memory to maxPages.
func Rewrite(binary []byte, maxPages uint32) (Module, error) {
	w := &rewriter{Module: Module{Restorable: true}, maxPages: maxPages}
	if err := w.split(binary); err != nil {
		return Module{}, err
	}
	for _, step := range []struct {
		id   byte
		read func(*reader)
	}{
		{typeSection, w.readTypes}, {importSection, w.readImports}, {functionSection, w.readFunctions}, {tableSection, w.boundTables},
		{memorySection, w.boundMemory}, {exportSection, w.readExports}, {globalSection, w.readGlobals}, {elementSection, w.readElements},
		{codeSection, w.meterCode}, {dataSection, w.takeData},
	} {
		r := &reader{data: w.sections[step.id]}
		if r.data == nil {
			r.data = []byte{0} // an empty vector
		}
		if step.read(r); r.more() {
			r.fail("section %d has bytes left over", step.id)
		}
		if r.err != nil {
			return Module{}, r.err
		}
	}
	if start, ok := w.sections[startSection]; ok {
		r := &reader{data: start}
		if w.export(Start, functionExport, r.u32()); r.err != nil {
			return Module{}, r.err
		}
		delete(w.sections, startSection)
	}
	w.sections[typeSection], w.sections[functionSection] = w.types.bytes(), w.functions.bytes()
	w.sections[globalSection], w.sections[exportSection] = w.globals.bytes(), w.exports.bytes()

	w.Binary = []byte(header)
	for _, id := range sectionOrder {
		if section, ok := w.sections[id]; ok {
			w.Binary = appendSized(append(w.Binary, id), section)
		}
	}
	return w.Module, nil
}

// split finds the sections. Custom ones are dropped: they hold nothing that runs.
func (w *rewriter) split(binary []byte) error {
	body, ok := bytes.CutPrefix(binary, []byte(header))
	switch {
	case !ok && bytes.HasPrefix(binary, []byte(header[:4])):
		return errors.New("it is a component, or of an unknown version; build a core module")
	case !ok:
		return errors.New("it is not a WebAssembly binary")
	}
	w.sections = map[byte][]byte{}
	r, allowed := &reader{data: body}, sectionOrder
	for r.more() {
		id, section := r.byte(), r.sized()
		if at := bytes.IndexByte(allowed, id); at >= 0 {
			w.sections[id], allowed = section, allowed[at+1:]
		} else if id != customSection {
			r.fail("section %d is unknown or out of order", id)
		}
	}
	return r.err
}
