//go:build !linux

package git

import "os/exec"

func tieToParent(*exec.Cmd) {}
