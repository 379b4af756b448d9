//go:build !linux

package control

import "path/filepath"

func withSocketPath(stateDir string, use func(string) error) error {
	return use(filepath.Join(stateDir, socketName))
}

// AsOwner runs f as this user.
func AsOwner(_ string, f func() error) error { return f() }
