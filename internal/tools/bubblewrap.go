package tools

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/minion-appliance/minion/internal/modelapi"
)

// oldestBubblewrap is the minor version that brought --size, by which a sandbox's home and temp are bounded.
const oldestBubblewrap = 7

// HasSystemBubblewrap reports whether PATH has a bubblewrap that is new enough.
func HasSystemBubblewrap() bool {
	_, err := systemBubblewrap()
	return err == nil
}

// Bubblewrap locates the system's bubblewrap if that is new enough, or else the one that Codex
// bundles. codexCommand is as for [Find].
func Bubblewrap(codexCommand string) (string, error) {
	system, unusable := systemBubblewrap()
	if unusable == nil {
		return system, nil
	}
	named, err := Find(modelapi.Codex, codexCommand)
	own, _ := pinned(modelapi.Codex)
	for _, codex := range []CLI{named, own} {
		if bundled := firstMatch(codex.Root, "codex-resources/bwrap"); bundled != "" {
			return bundled, nil
		}
	}
	if err != nil && codexCommand != "" {
		return "", err
	}
	return "", fmt.Errorf("%w; install the bubblewrap package, 0.%d or later, or run `minion tools install codex`, which brings a copy",
		unusable, oldestBubblewrap)
}

func systemBubblewrap() (string, error) {
	path, err := exec.LookPath("bwrap")
	if err != nil {
		return "", errors.New("bubblewrap is not installed")
	}
	printed, err := exec.Command(path, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("%s does not run: %w", path, err)
	}
	// Codex's copy prints no number.
	var major, minor, patch int
	n, _ := fmt.Sscanf(string(printed), "bubblewrap %d.%d.%d", &major, &minor, &patch)
	if n >= 2 && major == 0 && minor < oldestBubblewrap {
		return "", fmt.Errorf("%s is version %d.%d.%d, which is too old", path, major, minor, patch)
	}
	return filepath.EvalSymlinks(path)
}
