package sandbox

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// deniedCalls fail with EPERM, as they do in a container. No build or test needs them.
//
// Unlike a container's profile, the filter allows namespaces and mounts, from which the CLIs build their own
// sandboxes, and ptrace, which debuggers use.
var deniedCalls = []uint32{
	// Large parts of the kernel that any user can reach.
	unix.SYS_ADD_KEY, unix.SYS_KEYCTL, unix.SYS_REQUEST_KEY,
	unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_FANOTIFY_INIT,
	unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
	unix.SYS_MIGRATE_PAGES, unix.SYS_MOVE_PAGES, unix.SYS_VMSPLICE,
	// Administration of the machine.
	unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE,
	unix.SYS_KEXEC_LOAD, unix.SYS_REBOOT, unix.SYS_SWAPON, unix.SYS_SWAPOFF,
	unix.SYS_SYSLOG, unix.SYS_ACCT, unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD, unix.SYS_VHANGUP,
	unix.SYS_SETTIMEOFDAY, unix.SYS_CLOCK_SETTIME, unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_LOOKUP_DCOOKIE,
}

// absentCalls fail with ENOSYS, on which programs fall back to mount(2).
// They make file systems that are in no mount table.
var absentCalls = []uint32{unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK}

// memfdCalls make files in memory whose size only a cgroup can count. Without one they fail with
// ENOSYS, on which programs fall back to a file in /dev/shm or Temp.
var memfdCalls = []uint32{unix.SYS_MEMFD_CREATE, sysMemfdSecret}

// deniedRequests are the ioctls that type into a terminal.
var deniedRequests = []uint32{unix.TIOCSTI, unix.TIOCLINUX}

// socketFamilies are the only ones allowed. Others load little-used parts of the kernel, or, like
// AF_VSOCK, reach past the network namespace.
var socketFamilies = []uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK}

// These calls have the same number on every supported architecture.
const (
	sysMemfdSecret = 447
	// newestCall is the last that was reviewed for these lists. Higher numbers fail with
	// ENOSYS, as on an older kernel. All of the x32 ABI's numbers are higher.
	newestCall = unix.SYS_FILE_SETATTR
)

// An architecture is what the filter must know of one.
type architecture struct {
	audit  uint32
	denied []uint32 // in addition to deniedCalls
}

var architectures = map[string]architecture{
	// uselib, ustat, sysfs, modify_ldt, _sysctl, iopl, ioperm and kexec_file_load.
	"amd64": {unix.AUDIT_ARCH_X86_64, []uint32{134, 136, 139, 154, 156, 172, 173, 320}},
	// kexec_file_load.
	"arm64": {unix.AUDIT_ARCH_AARCH64, []uint32{294}},
}

// Offsets in the kernel's seccomp_data. An argument's is that of its low half, which is all that
// the kernel reads of an int.
const (
	numberOffset         = 0
	architectureOffset   = 4
	firstArgumentOffset  = 16
	secondArgumentOffset = 24
)

// systemCallFilter returns a seccomp program in the form that bubblewrap reads.
func systemCallFilter(allowMemfd bool) ([]byte, error) {
	arch, ok := architectures[runtime.GOARCH]
	if !ok {
		return nil, fmt.Errorf("the sandbox has no system call filter for %s; use amd64 or arm64", runtime.GOARCH)
	}
	absent := absentCalls
	if !allowMemfd {
		absent = slices.Concat(absent, memfdCalls)
	}
	allow := bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
	program, err := bpf.Assemble(slices.Concat(
		[]bpf.Instruction{
			// A 32-bit call has other numbers, so it ends the process.
			loadWord(architectureOffset),
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: arch.audit, SkipTrue: 1},
			bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS},
			loadWord(numberOffset),
			bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: newestCall, SkipFalse: 1},
			failWith(unix.ENOSYS),
		},
		returnIfAny(slices.Concat(deniedCalls, arch.denied), failWith(unix.EPERM)),
		returnIfAny(absent, failWith(unix.ENOSYS)),
		byArgument(unix.SYS_IOCTL, secondArgumentOffset, deniedRequests, failWith(unix.EPERM), allow),
		byArgument(unix.SYS_SOCKET, firstArgumentOffset, socketFamilies, allow, failWith(unix.EAFNOSUPPORT)),
		byArgument(unix.SYS_SOCKETPAIR, firstArgumentOffset, socketFamilies, allow, failWith(unix.EAFNOSUPPORT)),
		[]bpf.Instruction{allow},
	))
	if err != nil {
		return nil, err
	}
	return binary.Append(nil, binary.NativeEndian, program)
}

func loadWord(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }

func failWith(errno unix.Errno) bpf.RetConstant {
	return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

// returnIfAny ends the program with verdict if the loaded word is one of values.
func returnIfAny(values []uint32, verdict bpf.RetConstant) (code []bpf.Instruction) {
	for _, value := range values {
		code = append(code, bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipFalse: 1}, verdict)
	}
	return code
}

// byArgument decides one call by whether the argument at offset is one of values.
func byArgument(call, offset uint32, values []uint32, listed, unlisted bpf.RetConstant) []bpf.Instruction {
	body := slices.Concat([]bpf.Instruction{loadWord(offset)}, returnIfAny(values, listed), []bpf.Instruction{unlisted})
	return append([]bpf.Instruction{bpf.JumpIf{Cond: bpf.JumpEqual, Val: call, SkipFalse: uint8(len(body))}}, body...)
}
