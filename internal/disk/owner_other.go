//go:build !unix

package disk

// ForeignOwner finds none on this system.
func ForeignOwner(string) (uid, gid int, foreign bool) { return 0, 0, false }
