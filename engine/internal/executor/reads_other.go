//go:build !linux

package executor

// watchReads can watch nothing on this system, so every file counts as read.
func watchReads(string) (stop func() func(string) bool) {
	return func() func(string) bool { return func(string) bool { return true } }
}
