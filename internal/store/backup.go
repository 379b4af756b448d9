package store

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/cockroachdb/pebble"
	"github.com/cockroachdb/pebble/vfs"
)

// A backup is a gzip stream, whose checksum covers all of it. It holds a line
// "minion-store FORMAT TIME", then each key and its value, each after its
// length as a varint, and then an empty key.
const backupMagic = "minion-store"

const (
	// restoredSuffix names a restored store that is whole, and not yet in place.
	restoredSuffix = ".restored"
	maxRecordBytes = 256 << 20
	maxBatchBytes  = 4 << 20
)

// Backup writes the store as it is at one moment. It can be in use meanwhile.
func (s *Store) Backup(w io.Writer) error {
	it, err := s.db.NewIter(nil)
	if err != nil {
		return err
	}
	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	out := bufio.NewWriter(zipped)                      // it keeps the first error for Flush
	fmt.Fprintln(out, backupMagic, Format, time.Now().UTC().Format(time.RFC3339))
	for ok := it.First(); ok && err == nil; ok = it.Next() {
		for _, part := range [][]byte{it.Key(), it.Value()} {
			_, _ = out.Write(binary.AppendUvarint(nil, uint64(len(part))))
			_, err = out.Write(part)
		}
	}
	if err := errors.Join(err, it.Close()); err != nil {
		return err // and what was written has no end
	}
	return errors.Join(out.WriteByte(0), out.Flush(), zipped.Close())
}

// Unpack makes a store of a backup in dir, which it replaces, and says when the backup was taken.
func Unpack(backup io.Reader, dir string) (_ *Store, taken time.Time, err error) {
	zipped, err := gzip.NewReader(backup)
	var magic, format, at string
	var in *bufio.Reader
	if err == nil {
		in = bufio.NewReader(zipped)
		header, _ := in.ReadSlice('\n')
		_, _ = fmt.Sscan(string(header), &magic, &format, &at) // what is missing stays empty
		taken, err = time.Parse(time.RFC3339, at)
	}
	if err != nil || magic != backupMagic {
		return nil, taken, errors.New("it is not a file that `minion store backup` wrote")
	}
	if err := readable(format); err != nil {
		return nil, taken, err
	}
	if err := os.RemoveAll(dir); err != nil {
		return nil, taken, err
	}
	s, err := OpenOn(vfs.Default, dir)
	if err != nil {
		return nil, taken, err
	}
	if err := s.fill(in); err != nil {
		return nil, taken, errors.Join(fmt.Errorf("it is cut short or damaged (%w); use another backup", err), s.Close())
	}
	return s, taken, nil
}

func (s *Store) fill(in *bufio.Reader) error {
	read := func() ([]byte, error) {
		size, err := binary.ReadUvarint(in)
		if err != nil || size > maxRecordBytes {
			return nil, cmp.Or(err, errors.New("a record is too long"))
		}
		part := make([]byte, size)
		_, err = io.ReadFull(in, part)
		return part, err
	}
	batch := s.db.NewBatch()
	defer batch.Close()
	for {
		key, err := read()
		if err != nil {
			return err
		} else if len(key) == 0 {
			break
		}
		value, err := read()
		if err == nil {
			err = batch.Set(key, value, nil)
		}
		if err == nil && batch.Len() > maxBatchBytes {
			err = batch.Commit(pebble.NoSync)
			batch.Reset()
		}
		if err != nil {
			return err
		}
	}
	if _, err := in.ReadByte(); !errors.Is(err, io.EOF) { // this is where gzip tests its checksum
		return cmp.Or(err, errors.New("something follows its end"))
	}
	return cmp.Or(batch.Commit(pebble.NoSync), s.db.Flush())
}

// Restore replaces the store in dir with a backup, once prepare has accepted
// that. It is shown the old store too, or nil if that cannot be read. The old store is moved,
// not deleted; Restore says where, if there was one.
func Restore(ctx context.Context, backup io.Reader, dir string, prepare func(restored, replaced *Store, taken time.Time) error) (old string, err error) {
	lock, err := takeTurn(ctx, dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	stage := dir + ".restoring"
	defer os.RemoveAll(stage)
	s, taken, err := Unpack(backup, stage)
	if err != nil {
		return "", err
	}
	replaced, _ := openToRead(vfs.Default, dir)
	if err = prepare(s, replaced, taken); replaced != nil {
		_ = replaced.Close() // it was only read
	}
	if err := errors.Join(err, s.Close(), os.RemoveAll(dir+restoredSuffix)); err != nil {
		return "", err
	}
	if err := rename(vfs.Default, stage, dir+restoredSuffix); err != nil {
		return "", err
	}
	old = dir + ".replaced-" + time.Now().UTC().Format("20060102-150405.000")
	if err := rename(vfs.Default, dir, old); errors.Is(err, fs.ErrNotExist) {
		old = ""
	} else if err != nil {
		return "", err
	}
	return old, rename(vfs.Default, dir+restoredSuffix, dir)
}
