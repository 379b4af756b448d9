package rehearsal

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// ShowNode returns the keys of [sandbox] that show it the Node on PATH, or
// nothing if there is none or it is in /usr.
func ShowNode() string {
	node, err := exec.LookPath("node")
	if err == nil {
		node, err = filepath.EvalSymlinks(node)
	}
	if err != nil || strings.HasPrefix(node, "/usr/") {
		return ""
	}
	return fmt.Sprintf("read_only_paths = [%s]\npath = [%[1]s]\n", quote(filepath.Dir(node)))
}
