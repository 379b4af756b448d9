package store

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/cockroachdb/pebble/vfs"
)

// Pebble takes damage in the middle of its log for a torn tail, and drops all
// that follows without a word. So events are counted twice: under countKey, and
// after each sync in markFile. That file is never synced, so a crash can leave it
// behind, but only damage can leave it ahead.
const markFile = "minion-mark"

var countKey = []byte("n")

func number(stored []byte) uint64 {
	if len(stored) != 8 {
		return 0
	}
	return binary.BigEndian.Uint64(stored)
}

func (s *Store) checkMark(disk vfs.FS, dir string) error {
	count, err := s.get(countKey)
	file, missing := disk.Open(disk.PathJoin(dir, markFile))
	if err != nil || missing != nil {
		return err
	}
	defer file.Close()
	mark, _ := io.ReadAll(io.LimitReader(file, 9)) // what cannot be read proves nothing
	if number(mark) > number(count) {
		return fmt.Errorf("its log is damaged, and the last %d events are lost; run `minion store restore`, or delete %s to go on without them, which may repeat their calls",
			number(mark)-number(count), disk.PathJoin(dir, markFile))
	}
	return nil
}

func (s *Store) openMark(disk vfs.FS, dir string) error {
	count, err := s.get(countKey)
	if err != nil {
		return err
	}
	if s.mark, err = disk.Create(disk.PathJoin(dir, markFile)); err == nil {
		s.setMark(number(count))
	}
	return err
}

func (s *Store) setMark(count uint64) {
	s.count = count
	_, _ = s.mark.WriteAt(binary.BigEndian.AppendUint64(nil, count), 0) // being behind is harmless
}
