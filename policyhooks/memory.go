package policyhooks

import (
	"bytes"
	"fmt"
	"slices"
)

// keptGrowth is how far a call may grow a memory for it to be used again.
const keptGrowth = 4 << 20

// memories hands out linear memories of one size. Each is reserved whole, so
// growing it copies nothing, and takes room only where it is touched.
type memories struct {
	size int
	idle chan *memory
}

type memory struct {
	bytes []byte
	used  int // beyond this it is all zero
}

// An image is what a memory held, in blocks. Much of a guest's memory is zero and is
// never written, so those blocks share one slice, which stays in the processor's cache.
type image [][]byte

const blockBytes = 4096

var zeros [blockBytes]byte

func newImage(of []byte) (im image) {
	for block := range slices.Chunk(of, blockBytes) {
		if bytes.Equal(block, zeros[:]) {
			im = append(im, zeros[:])
		} else {
			im = append(im, bytes.Clone(block))
		}
	}
	return im
}

func (im image) size() int { return len(im) * blockBytes }

// reset leaves the image, and after it nothing but zeros. It writes only the
// blocks that differ, so that the others take no room.
func (m *memory) reset(to image) {
	for i, want := range to {
		if block := m.bytes[i*blockBytes:][:blockBytes]; !bytes.Equal(block, want) {
			copy(block, want)
		}
	}
	clear(m.bytes[to.size():max(to.size(), m.used)])
	m.used = to.size()
}

func newMemories(size int) *memories { return &memories{size, make(chan *memory, maxIdle)} }

// take returns a memory that is reset to an image.
func (ms *memories) take(holding image) (m *memory, err error) {
	select {
	case m = <-ms.idle:
	default:
		m = &memory{}
		if m.bytes, err = reserve(ms.size); err != nil {
			return nil, fmt.Errorf("the host has no memory for it: %w", err)
		}
	}
	m.reset(holding)
	return m, nil
}

// give takes a memory back. usual is the size of the policy's image.
func (ms *memories) give(m *memory, usual int) {
	if m.used <= usual+keptGrowth {
		select {
		case ms.idle <- m:
			return
		default:
		}
	}
	release(m.bytes)
}

func (ms *memories) drain() {
	for len(ms.idle) > 0 {
		release((<-ms.idle).bytes)
	}
}

// Reallocate implements wazero's LinearMemory. The module's own limit keeps
// size within the reservation.
func (m *memory) Reallocate(size uint64) []byte {
	m.used = max(m.used, int(size))
	return m.bytes[:size:size]
}

// Free implements wazero's LinearMemory. The instance gives the memory back itself.
func (*memory) Free() {}
