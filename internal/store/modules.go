package store

import (
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble"
)

const moduleKeys = 'm'

func moduleKey(digest string) []byte { return append([]byte{moduleKeys}, digest...) }

// PutModule keeps a policy module under its digest, and syncs it.
func (s *Store) PutModule(digest string, module []byte) error {
	if known, err := s.get(moduleKey(digest)); err != nil || known != nil {
		return err
	}
	return s.db.Set(moduleKey(digest), module, pebble.Sync)
}

// Module returns a policy module.
func (s *Store) Module(digest string) ([]byte, error) {
	module, err := s.get(moduleKey(digest))
	if err == nil && module == nil {
		err = fmt.Errorf("the store has no module %s", digest)
	}
	return module, err
}

// KeepModules deletes every policy module but those named.
func (s *Store) KeepModules(digests []string) error {
	prefix := []byte{moduleKeys}
	return s.scan(prefix, prefix, forward, func(key, _ []byte) error {
		if slices.Contains(digests, string(key[1:])) {
			return nil
		}
		return s.db.Delete(key, pebble.NoSync)
	})
}
