package store

import (
	"encoding/json"
	"fmt"

	"github.com/cockroachdb/pebble"
)

// A Table holds small named records of one type, as JSON.
type Table[T any] struct {
	store  *Store
	prefix string
}

// Cursors is the table of the intake's positions of one kind.
func Cursors[T any](s *Store, kind string) Table[T] { return Table[T]{s, "c" + kind + "/"} }

// Ignored is the table of mentions that started no job.
func Ignored[T any](s *Store) Table[T] { return Table[T]{s, "i"} }

// Overlay is the table of one kind of addition to the configuration.
func Overlay[T any](s *Store, kind string) Table[T] { return Table[T]{s, "p" + kind + "/"} }

// Get returns a record and whether it exists.
func (t Table[T]) Get(name string) (record T, found bool, err error) {
	value, err := t.store.get([]byte(t.prefix + name))
	if err != nil || value == nil {
		return record, false, err
	}
	return record, true, t.decode(name, value, &record)
}

// All returns every record by its name.
func (t Table[T]) All() (map[string]T, error) {
	records := map[string]T{}
	prefix := []byte(t.prefix)
	return records, t.store.scan(prefix, prefix, forward, func(key, value []byte) error {
		var record T
		name := string(key[len(prefix):])
		err := t.decode(name, value, &record)
		records[name] = record
		return err
	})
}

func (t Table[T]) decode(name string, value []byte, record *T) error {
	if err := json.Unmarshal(value, record); err != nil {
		return fmt.Errorf("the record %s%s is damaged: %w", t.prefix, name, err)
	}
	return nil
}

// Write replaces records, and deletes those that are nil, in one synced batch.
func (t Table[T]) Write(records map[string]*T) error {
	if len(records) == 0 {
		return nil
	}
	batch := t.store.db.NewBatch()
	defer batch.Close()
	for name, record := range records {
		key := []byte(t.prefix + name)
		value, err := json.Marshal(record)
		if err == nil && record == nil {
			err = batch.Delete(key, nil)
		} else if err == nil {
			err = batch.Set(key, value, nil)
		}
		if err != nil {
			return err
		}
	}
	return batch.Commit(pebble.Sync)
}

// Put replaces one record and syncs it.
func (t Table[T]) Put(name string, record T) error { return t.Write(map[string]*T{name: &record}) }

// Supplement adds those of the records that the table lacks.
func (t Table[T]) Supplement(records map[string]T) error {
	present, err := t.All()
	if err != nil {
		return err
	}
	missing := map[string]*T{}
	for name, record := range records {
		if _, known := present[name]; !known {
			missing[name] = &record
		}
	}
	return t.Write(missing)
}
