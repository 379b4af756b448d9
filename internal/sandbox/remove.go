package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
)

// Remove deletes a folder that a jail which has ended could write. Build tools
// leave folders there that even their owner may not write.
func Remove(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error { // it follows no link
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll says what is still in the way
		}
		return nil
	})
	return os.RemoveAll(dir)
}
