package wasm

import (
	"encoding/binary"
	"errors"
	"fmt"
)

var errTruncated = errors.New("it ends too early")

// A reader takes bytes apart. After the first error it yields zeros, and every
// loop over it ends, so callers check once.
type reader struct {
	data []byte
	err  error
}

func (r *reader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
	r.data = nil
}

func (r *reader) more() bool { return len(r.data) > 0 }

func (r *reader) take(n uint32) []byte {
	if uint64(n) > uint64(len(r.data)) {
		r.fail("%w", errTruncated)
		return nil
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
}

func (r *reader) byte() byte {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

// leb reads a number of at most size bytes, and how many bits it had.
func (r *reader) leb(size int) (value uint64, bits int) {
	for range size {
		b := r.byte()
		value, bits = value|uint64(b&0x7f)<<bits, bits+7
		if b < 0x80 {
			return value, bits
		}
	}
	r.fail("a number is too long")
	return 0, bits
}

func (r *reader) u32() uint32 {
	value, _ := r.leb(5)
	if value>>32 != 0 {
		r.fail("a number is too large")
	}
	return uint32(value)
}

func (r *reader) s32() int32 {
	value, bits := r.leb(5)
	return int32(int64(value) << (64 - bits) >> (64 - bits))
}

func (r *reader) sized() []byte { return r.take(r.u32()) }

// each reads a vector of at most limit items. The count is checked first,
// because wazero allocates by it.
func (r *reader) each(what string, limit uint32, item func()) uint32 {
	count := r.u32()
	if count > limit {
		r.fail("it has %d %s, and the limit is %d", count, what, limit)
	}
	for i := uint32(0); i < count && r.err == nil; i++ {
		item()
	}
	return count
}

// since returns what has been read since the reader held before.
func (r *reader) since(before []byte) []byte { return before[:len(before)-len(r.data)] }

func appendU32(out []byte, value uint32) []byte { return binary.AppendUvarint(out, uint64(value)) }

// appendCount writes a signed number that is not negative.
func appendCount(out []byte, value uint32) []byte {
	for ; value >= 0x40; value >>= 7 {
		out = append(out, byte(value)|0x80)
	}
	return append(out, byte(value))
}

func appendSized(out, data []byte) []byte { return append(appendU32(out, uint32(len(data))), data...) }

// A vector is a section that is being written.
type vector struct {
	count uint32
	items []byte
}

// add appends an item and returns its index.
func (v *vector) add(item ...byte) uint32 {
	v.items = append(v.items, item...)
	v.count++
	return v.count - 1
}

func (v *vector) bytes() []byte { return append(appendU32(nil, v.count), v.items...) }
