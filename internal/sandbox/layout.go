package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// systemPaths are shown in every jail if the host has them. The parts of /etc
// are those that programs need in order to start, and they hold no settings.
var systemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32",
	"/etc/alternatives", "/etc/ld.so.cache",
}

// Exposes reports which of the mounted host paths, or of the system paths that
// every jail has, would show private or a part of it. It returns "" if none would.
func Exposes(mounted []string, private string) string {
	for _, shown := range slices.Concat(systemPaths, mounted) {
		if Overlaps(shown, private) {
			return shown
		}
	}
	return ""
}

// Overlaps reports whether one host path lies within the other, by its name
// or through links.
func Overlaps(a, b string) bool {
	nested := func(a, b string) bool { return within(a, b) || within(b, a) }
	return nested(a, b) || nested(resolve(a), resolve(b))
}

// resolve follows the links in as much of path as exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}

func within(path, dir string) bool {
	separator := string(os.PathSeparator)
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, separator)+separator)
}
