// Package disk holds the file operations that must be done with care.
package disk

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/vfs"
)

// Replace gives path the content data, whole or not at all, and durably. Only
// the owner can read the file.
func Replace(path string, data []byte) error {
	return ReplaceWith(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// ReplaceWith is Replace for content that write produces.
func ReplaceWith(path string, write func(io.Writer) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	dir, err := vfs.Default.OpenDir(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// NeedFree fails if the disk of path has less than the given bytes free.
func NeedFree(path string, bytes uint64) error {
	usage, err := vfs.Default.GetDiskUsage(path)
	if err != nil {
		return fmt.Errorf("measure the disk of %s: %w", path, err)
	} else if usage.AvailBytes < bytes {
		return fmt.Errorf("the disk of %s has %d MiB free and jobs need %d; make room", path, usage.AvailBytes>>20, bytes>>20)
	}
	return nil
}

// exchangeInSteps leaves b missing for a moment, but never half there.
func exchangeInSteps(a, b string) error {
	aside := a + ".old"
	if err := os.Rename(b, aside); err != nil {
		return err
	}
	if err := os.Rename(a, b); err != nil {
		return errors.Join(err, os.Rename(aside, b))
	}
	return os.Rename(aside, a)
}
