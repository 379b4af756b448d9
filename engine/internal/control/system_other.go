//go:build !linux

package control

import "path/filepath"

func withSocketPath(stateDir string, use func(string) error) error {
	return use(filepath.Join(stateDir, socketName))
}

func asOwner(_ string, f func() error) error { return f() }
