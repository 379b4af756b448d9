package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble"
)

// Kept describes the private records of a settled job: its events and lines.
type Kept struct {
	Job   uint64
	Since time.Time
	Bytes int64
}

func (k Kept) encode() []byte {
	return binary.AppendVarint(binary.AppendVarint(nil, k.Since.Unix()), k.Bytes)
}

// AllKept lists the settled jobs that still have their private records, oldest first.
func (s *Store) AllKept() (all []Kept, err error) {
	prefix := []byte{keptKeys}
	err = s.scan(prefix, prefix, forward, func(key, value []byte) error {
		k := Kept{Job: binary.BigEndian.Uint64(key[1:])}
		seconds, size := binary.Varint(value)
		if size > 0 {
			k.Bytes, size = binary.Varint(value[size:])
		}
		if size <= 0 {
			return fmt.Errorf("the size of job %d is damaged", k.Job)
		}
		k.Since = time.Unix(seconds, 0)
		all = append(all, k)
		return nil
	})
	return all, err
}

// Forget deletes the private records of settled jobs. Their summaries, usage
// and identities stay. A crash may bring the records back.
func (s *Store) Forget(jobs []uint64) error {
	batch := s.db.NewBatch()
	defer batch.Close()
	var err error
	for _, job := range jobs {
		for _, kind := range []byte{eventKeys, lineKeys, keptKeys} {
			prefix := jobKey(kind, job)
			err = errors.Join(err, s.scan(prefix, prefix, forward, func(key, _ []byte) error { return batch.Delete(key, nil) }))
		}
	}
	if err != nil {
		return err
	}
	return batch.Commit(pebble.NoSync)
}
