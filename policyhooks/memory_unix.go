//go:build unix

package policyhooks

import "golang.org/x/sys/unix"

// reserve stays off Go's heap, whose collector would pace itself by the whole reservation.
func reserve(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

func release(reserved []byte) { _ = unix.Munmap(reserved) } // it fails only for what was never mapped
