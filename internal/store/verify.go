package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// Requests visits each request's identity, and the job that it is bound to.
func (s *Store) Requests(visit func(identity string, job uint64)) error {
	prefix := []byte{requestKeys}
	return s.scan(prefix, prefix, forward, func(key, value []byte) error {
		visit(string(key[1:]), binary.BigEndian.Uint64(value))
		return nil
	})
}

// Verify reads every key and value, which has Pebble test its checksums, and
// checks their form. The other methods may take that form for granted.
func (s *Store) Verify() error {
	it, err := s.db.NewIter(nil)
	if err != nil {
		return err
	}
	for ok := it.First(); ok && err == nil; ok = it.Next() {
		if !wellFormed(it.Key(), it.Value()) {
			err = fmt.Errorf("the record %q is damaged", it.Key())
		}
	}
	return errors.Join(err, it.Close())
}

func wellFormed(key, value []byte) bool {
	if len(key) == 0 {
		return false
	}
	switch key[0] {
	case eventKeys, lineKeys:
		return len(key) == 1+8+4 && json.Valid(value)
	case summaryKeys:
		return len(key) == 1+8 && json.Valid(value)
	case openKeys, keptKeys:
		return len(key) == 1+8
	case requestKeys:
		return len(value) == 8
	case usageKeys:
		return len(key) == 1+8+8+2 && new(UsageRow).decode(slices.Concat(key, value), string(key)+string(value)) == nil
	case moduleKeys:
		return fmt.Sprintf("%x", sha256.Sum256(value)) == string(key[1:])
	case 'c', 'i', 'p':
		return json.Valid(value)
	}
	return bytes.Equal(key, formatKey) || bytes.Equal(key, countKey)
}
