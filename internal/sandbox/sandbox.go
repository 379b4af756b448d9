// Package sandbox runs a program in a bubblewrap jail.
//
// A jail has its own user, mount, PID, network, IPC and UTS namespaces, a new
// terminal session, no capabilities and a filter of system calls, and it dies
// with this process. It sees the system's programs read-only, a made-up /etc, a
// private home and temp, and whatever its [Spec] adds.
//
// Its network is a loopback interface that leads nowhere. The one way out is
// [Process.Listener]: a socket that is opened inside the jail and handed to
// this process, which accepts the connections. No relay stands between them.
//
// The first program in every jail is this executable, which an init function
// diverts (see enter_linux.go). A program that imports the package needs no
// other set-up.
package sandbox

import (
	"errors"
	"io"
)

// Places that every jail has.
const (
	Home = "/home/minion"
	Temp = "/tmp"
	// Address is where a jailed program connects to reach Process.Listener.
	Address = "127.0.0.1:7480"
)

// A Spec describes one jail and the program to run in it.
type Spec struct {
	// Args[0] is a path inside the jail, or a name to look up in Env's PATH.
	Args []string
	// Env is the whole environment, as KEY=value. Nothing is inherited.
	Env []string
	// Dir is the working directory. It is created if it is below Home or Temp.
	Dir    string
	Mounts []Mount
	Files  []File
	Limits Limits

	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal says that Stdin is a terminal of the jail's own, which is to control the program.
	Terminal bool
}

// A Mount shows a host file or folder inside the jail. A later one can cover a
// part of an earlier one.
type Mount struct {
	Host, Path string
	// Writable needs [Host.Lend] first. Afterwards nothing in the folder can be
	// trusted, so the host may only pass it to [Remove] or to another jail.
	Writable bool
}

// A File is written into the jail before the program starts.
type File struct {
	Path string
	Data []byte
}

// Limits bound one jail as a whole.
type Limits struct {
	Memory    int64 // bytes, including what is stored in Home and Temp
	Processes int   // threads count as processes, as they do for the kernel
	Disk      int64 // bytes in the writable mounts
}

// scratch is the size of Home, and of Temp. Both live in memory, so together
// they may not take more than the jail has of either memory or disk.
func (l Limits) scratch() int64 { return min(l.Memory, l.Disk) / 2 }

// Reasons for which [Process.Wait] fails, besides the program's own exit.
var (
	ErrMemory    = errors.New("the sandbox used more than its memory limit")
	ErrProcesses = errors.New("the sandbox started more processes than its limit")
	ErrDisk      = errors.New("the sandbox wrote more than its disk limit")
	// ErrUnverified means that the jail's processes may still be running.
	ErrUnverified = errors.New("the sandbox was killed, but its processes were not seen to end")
)
