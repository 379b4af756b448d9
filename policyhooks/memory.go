package policyhooks

import "fmt"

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

func newMemories(size int) *memories { return &memories{size, make(chan *memory, maxIdle)} }

// take returns a memory that holds image, and after that nothing but zeros.
func (ms *memories) take(image []byte) (m *memory, err error) {
	select {
	case m = <-ms.idle:
	default:
		m = &memory{}
		if m.bytes, err = reserve(ms.size); err != nil {
			return nil, fmt.Errorf("the host has no memory for it: %w", err)
		}
	}
	copy(m.bytes, image)
	clear(m.bytes[len(image):max(len(image), m.used)])
	m.used = len(image)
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
