package tools

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/internal/modelapi"
)

// packageDir is where a package of minion keeps the programs that it brings, or "".
func packageDir() string {
	if dir := os.Getenv("MINION_TOOLS"); filepath.IsAbs(dir) {
		return dir
	}
	return ""
}

// Packaged finds a CLI in $MINION_TOOLS, or in the bin folder there.
func Packaged(p modelapi.Provider) (CLI, bool) {
	if dir := packageDir(); dir != "" {
		for _, candidate := range []string{filepath.Join(dir, string(p)), filepath.Join(dir, "bin", string(p))} {
			if cli, err := at(candidate); err == nil {
				return cli, true
			}
		}
	}
	return CLI{}, false
}

func closureFile() string { return filepath.Join(packageDir(), "closure") }

// sealed reports whether the package's programs are all that may be used.
func sealed() bool {
	if packageDir() == "" {
		return false
	}
	_, err := os.Lstat(closureFile())
	return !errors.Is(err, fs.ErrNotExist)
}

func notPackaged(p modelapi.Provider) error {
	return fmt.Errorf("this package of minion has no %s CLI, and downloads nothing; use the flake's default package, or choose the other provider", p)
}

// A System is all that sandboxes see of a package, and the folder of its programs.
type System struct {
	Paths []string
	Bin   string
}

// Closure is what sandboxes see: the paths that $MINION_TOOLS/closure lists,
// one on a line, or without that file the zero value, for the host's system.
func Closure() (System, error) {
	if !sealed() {
		return System{}, nil
	}
	system, err := readClosure()
	if err != nil {
		return System{}, fmt.Errorf("$MINION_TOOLS: %w; build the package again, or unset the variable", err)
	}
	return system, nil
}

func readClosure() (system System, err error) {
	listed, err := os.ReadFile(closureFile())
	if err != nil {
		return system, err
	}
	system.Paths = strings.Fields(string(listed))
	for _, path := range system.Paths {
		if _, err := os.Stat(path); err != nil || !filepath.IsAbs(path) {
			return system, fmt.Errorf("its closure lists %q, which is not an absolute path that exists", path)
		}
	}
	if system.Bin, err = filepath.EvalSymlinks(filepath.Join(packageDir(), "bin")); err != nil {
		return system, err
	}
	if !slices.ContainsFunc(system.Paths, func(path string) bool { return strings.HasPrefix(system.Bin+"/", path+"/") }) {
		return system, fmt.Errorf("its closure does not hold %s", system.Bin)
	}
	return system, nil
}
