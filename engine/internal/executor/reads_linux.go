package executor

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Git opens this file whenever it needs an object, from which it can make any file of the checkout.
const gitObjects = ".git/objects/info/alternates"

// A readWatcher learns from inotify which files of a checkout are opened or moved.
type readWatcher struct {
	root    string
	events  *os.File
	folders map[int32]string // by their watch, relative to root
	opened  map[string]bool
	missed  bool // some events may have been lost
}

// watchReads watches a checkout until stop is called, which returns a test of whether a file may have been read.
// Where the kernel cannot tell, every file counts as read.
func watchReads(root string) (stop func() (read func(path string) bool)) {
	w := &readWatcher{root: root, folders: map[int32]string{}, opened: map[string]bool{}}
	if err := w.start(); err != nil {
		return func() func(string) bool { return func(string) bool { return true } }
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		w.drain(w.events.Read)
	}()
	return func() func(string) bool {
		defer w.events.Close()
		_ = w.events.SetReadDeadline(time.Unix(1, 0)) // inotify can be polled, so this ends the wait
		<-done
		raw, _ := w.events.SyscallConn() // the file is open
		_ = raw.Control(func(fd uintptr) { w.drain(func(p []byte) (int, error) { return unix.Read(int(fd), p) }) })
		return w.wasRead
	}
}

func (w *readWatcher) start() error {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return err
	}
	w.events = os.NewFile(uintptr(fd), "inotify")
	err = fs.WalkDir(os.DirFS(w.root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		watch, err := unix.InotifyAddWatch(fd, filepath.Join(w.root, name), unix.IN_OPEN|unix.IN_MOVED_FROM)
		w.folders[int32(watch)] = name
		return err
	})
	if err != nil {
		return errors.Join(err, w.events.Close())
	}
	return nil
}

// drain takes in events until read fails.
func (w *readWatcher) drain(read func([]byte) (int, error)) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := read(buffer)
		if err != nil {
			return
		}
		for rest := buffer[:n]; len(rest) > 0; {
			var event unix.InotifyEvent
			size, _ := binary.Decode(rest, binary.NativeEndian, &event) // the kernel gives whole events
			name := bytes.TrimRight(rest[size:size+int(event.Len)], "\x00")
			rest = rest[size+int(event.Len):]
			switch isFolder := event.Mask&unix.IN_ISDIR != 0; {
			case event.Mask&unix.IN_Q_OVERFLOW != 0:
				w.missed = true
			case !isFolder, event.Mask&unix.IN_MOVED_FROM != 0:
				w.opened[path.Join(w.folders[event.Wd], string(name))] = true
			}
		}
	}
}

func (w *readWatcher) wasRead(name string) bool {
	if w.missed || w.opened[gitObjects] {
		return true
	}
	for moved := name; moved != "."; moved = path.Dir(moved) {
		if w.opened[moved] {
			return true
		}
	}
	// A hard link copies a file without opening it.
	info, err := os.Lstat(filepath.Join(w.root, name))
	return err != nil || info.Sys().(*syscall.Stat_t).Nlink > 1
}
