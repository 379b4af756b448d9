//go:build !unix

package policyhooks

func reserve(size int) ([]byte, error) { return make([]byte, size), nil }

func release([]byte) {}
