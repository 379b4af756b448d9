package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/minion-appliance/minion/internal/text"
)

// startTimeout is far above the few milliseconds that a start takes.
const startTimeout = 30 * time.Second

// Start builds a jail and starts the program in it. The caller must call Wait.
// After an error, the program has not run.
func (h *Host) Start(spec Spec) (_ *Process, err error) {
	files := slices.Concat(h.system.etc(), spec.Files)
	ends, err := newEnds(h.filter, files)
	if err != nil {
		return nil, fmt.Errorf("prepare the sandbox: %w", err)
	}
	defer ends.close()

	complaint := text.NewTail(2048)
	p := &Process{
		limits: spec.Limits, disk: newDiskWatchdog(h, spec), initFD: -1,
		exited: make(chan struct{}), killed: make(chan struct{}),
	}
	p.cmd = &exec.Cmd{
		Env: []string{}, Dir: "/", ExtraFiles: ends.inherited,
		Stdin: spec.Stdin, Stdout: spec.Stdout, Stderr: complaint,
		SysProcAttr: &syscall.SysProcAttr{Credential: h.user, Setpgid: true, Pdeathsig: syscall.SIGKILL},
		WaitDelay:   stopTimeout,
	}
	if spec.Stderr != nil {
		p.cmd.Stderr = io.MultiWriter(complaint, spec.Stderr)
	}
	if h.cgroups != nil {
		if p.cgroup, err = h.cgroups.create(spec.Limits); err != nil {
			return nil, fmt.Errorf("create the sandbox's cgroup: %w", err)
		}
		p.cmd.SysProcAttr.UseCgroupFD, p.cmd.SysProcAttr.CgroupFD = true, int(p.cgroup.dir.Fd())
	}

	started := make(chan error)
	onOwnThread(func() {
		err := h.launch(p.cmd, spec, files)
		started <- err
		if err == nil {
			p.exitErr = p.cmd.Wait()
			close(p.exited)
		}
	})
	if err := <-started; err != nil {
		p.release()
		return nil, fmt.Errorf("start the sandbox: %w", err)
	}
	ends.closeInherited()

	if err := p.handshake(ends, entry{spec.Args, spec.Env, spec.Limits, spec.Terminal}); err != nil {
		p.Kill()
		_ = p.Wait() // the complaint says more than the exit status
		if said := strings.TrimSpace(complaint.String()); said != "" {
			err = fmt.Errorf("%s; %s", said, remedy(said, h.bubblewrap, readSysctl))
		}
		return nil, fmt.Errorf("start the sandbox: %w", err)
	}
	return p, nil
}

// launch starts bubblewrap. It must run on a thread of its own.
func (h *Host) launch(cmd *exec.Cmd, spec Spec, files []File) error {
	mounts := append([]Mount{{Host: h.self, Path: enterPath}}, spec.Mounts...)
	cmd.Path = h.bubblewrap
	if h.user != nil {
		paths := []string{h.bubblewrap}
		for _, m := range mounts {
			paths = append(paths, m.Host)
		}
		staged, err := stage(paths)
		if err != nil {
			return err
		}
		cmd.Path = staged[0]
		for i := range mounts {
			mounts[i].Host = staged[i+1]
		}
	}
	cmd.Args = append([]string{"bwrap"}, arguments(h.system, spec, mounts, files)...)
	return cmd.Start()
}

// handshake takes hold of the jail and then lets its program run. Until the
// entry is sent, the jail's init waits, so its PID cannot have been reused.
func (p *Process) handshake(ends *ends, e entry) error {
	deadline := time.Now().Add(startTimeout)
	if err := errors.Join(ends.info.SetDeadline(deadline), ends.control.SetDeadline(deadline)); err != nil {
		return err
	}
	var info struct {
		PID int `json:"child-pid"`
	}
	if err := json.NewDecoder(ends.info).Decode(&info); err != nil {
		return fmt.Errorf("read bubblewrap's report: %w", err)
	}
	listener, err := receiveListener(ends.control)
	if err != nil {
		return err
	}
	p.Listener = listener
	initFD, err := unix.PidfdOpen(info.PID, 0)
	if err != nil {
		return fmt.Errorf("watch the sandbox (this needs Linux 5.3): %w", err)
	}
	p.initPID, p.initFD = info.PID, initFD
	return json.NewEncoder(ends.control).Encode(e)
}

func receiveListener(control *net.UnixConn) (net.Listener, error) {
	rights := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := control.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil {
		return nil, fmt.Errorf("wait for the sandbox: %w", err)
	}
	messages, err := unix.ParseSocketControlMessage(rights[:n])
	if err != nil || len(messages) != 1 {
		return nil, errors.New("the sandbox sent no socket")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	socket := os.NewFile(uintptr(fds[0]), "bridge")
	defer socket.Close()
	return net.FileListener(socket)
}

// ends holds both sides of everything that connects the host to a starting jail.
type ends struct {
	control   *net.UnixConn
	info      *os.File
	inherited []*os.File // in the order of controlFD, infoFD, filterFD and firstFileFD
}

func newEnds(filter []byte, files []File) (_ *ends, err error) {
	e := &ends{}
	defer func() {
		if err != nil {
			e.close()
		}
	}()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours := os.NewFile(uintptr(pair[0]), "control")
	defer ours.Close()
	e.inherited = append(e.inherited, os.NewFile(uintptr(pair[1]), "control"))
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, err
	}
	e.control = conn.(*net.UnixConn)

	var theirs *os.File
	if e.info, theirs, err = os.Pipe(); err != nil {
		return nil, err
	}
	e.inherited = append(e.inherited, theirs)

	for _, f := range append([]File{{Path: "filter", Data: filter}}, files...) {
		fd, err := unix.MemfdCreate("file", unix.MFD_CLOEXEC)
		if err != nil {
			return nil, err
		}
		content := os.NewFile(uintptr(fd), f.Path)
		e.inherited = append(e.inherited, content)
		if _, err := content.WriteAt(f.Data, 0); err != nil {
			return nil, err
		}
	}
	return e, nil
}

func (e *ends) closeInherited() {
	for _, f := range e.inherited {
		f.Close()
	}
	e.inherited = nil
}

func (e *ends) close() {
	e.closeInherited()
	if e.control != nil {
		e.control.Close()
	}
	if e.info != nil {
		e.info.Close()
	}
}
