//go:build !linux

package executor

// watchReads can watch nothing on this system.
func watchReads(string) (stop func() reads) {
	return func() reads { return reads{unknown: true} }
}
