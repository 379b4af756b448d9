package executor

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Git opens this file whenever it needs an object, from which it can make any file of the checkout.
const gitObjects = ".git/objects/info/alternates"

// A readWatcher learns from inotify what is read in a checkout.
type readWatcher struct {
	root    string
	events  *os.File
	folders map[int32]string // by their watch
	files   []string         // that the checkout had at first
	touched map[string]bool  // files that were opened, and files and folders that were moved
	reads
}

// watchReads watches a checkout until stop is called.
func watchReads(root string) (stop func() reads) {
	w := &readWatcher{root: root, folders: map[int32]string{}, touched: map[string]bool{}}
	w.opened, w.listed = map[string]bool{}, map[string]bool{}
	if err := w.start(); err != nil {
		return func() reads { return reads{unknown: true} }
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		w.drain(w.events.Read)
	}()
	return func() reads {
		defer w.events.Close()
		_ = w.events.SetReadDeadline(time.Unix(1, 0)) // inotify can be polled, so this ends the wait
		<-done
		raw, _ := w.events.SyscallConn() // the file is open
		_ = raw.Control(func(fd uintptr) { w.drain(func(p []byte) (int, error) { return unix.Read(int(fd), p) }) })
		return w.result()
	}
}

func (w *readWatcher) start() error {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return err
	}
	w.events = os.NewFile(uintptr(fd), "inotify")
	err = fs.WalkDir(os.DirFS(w.root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			w.listed[name] = false
		} else if !strings.HasPrefix(name, ".git/") {
			w.files = append(w.files, name)
		}
		return err
	})
	for folder := range w.listed { // only now, since the walk has listed them all
		watch, watchErr := unix.InotifyAddWatch(fd, filepath.Join(w.root, folder), unix.IN_OPEN|unix.IN_ACCESS|unix.IN_MOVED_FROM)
		w.folders[int32(watch)], err = folder, cmp.Or(err, watchErr)
	}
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
			w.note(event.Mask, path.Join(w.folders[event.Wd], string(name)))
		}
	}
}

func (w *readWatcher) note(mask uint32, name string) {
	_, isKnownFolder := w.listed[name]
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0, name == gitObjects:
		w.unknown = true
	case mask&unix.IN_ISDIR == 0, mask&unix.IN_MOVED_FROM != 0:
		w.touched[name] = true
	case mask&unix.IN_ACCESS != 0 && isKnownFolder:
		w.listed[name] = true
	}
}

func (w *readWatcher) result() reads {
	for _, name := range w.files {
		// A hard link copies a file without opening it.
		info, err := os.Lstat(filepath.Join(w.root, name))
		read := err != nil || info.Sys().(*syscall.Stat_t).Nlink > 1
		for touched := name; touched != "." && !read; touched = path.Dir(touched) {
			read = w.touched[touched]
		}
		if read {
			w.opened[name] = true
		}
	}
	return w.reads
}
