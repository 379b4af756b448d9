package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A System is the programs and libraries that every jail sees, read-only. The
// zero value is the host's own.
type System struct {
	// Paths are shown in place of the host's, each where it is.
	Paths []string
	// Bin is a folder within them, which becomes /bin and /usr/bin.
	Bin string
}

// hostPaths are shown if the host has them. The parts of /etc are those that
// programs need in order to start, and they hold no settings.
var hostPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32",
	"/etc/alternatives", "/etc/ld.so.cache",
}

func (s System) isHost() bool { return s.Bin == "" }

// Exposes reports which of the mounted host paths, or of the system's, would
// show private or a part of it. It returns "" if none would.
func (s System) Exposes(mounted []string, private string) string {
	own := s.Paths
	if s.isHost() {
		own = hostPaths
	}
	for _, shown := range slices.Concat(own, mounted) {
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
