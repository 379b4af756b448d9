package store

import (
	"encoding/binary"
	"errors"
	"strings"
	"time"
)

// A UsageRow is what one call used. It stands alone, so that a report needs no
// job and the row can outlive its job's private records.
type UsageRow struct {
	Started time.Time
	Job     uint64
	Call    int

	RepositoryID, RequesterID               int64
	Input, CacheRead, CacheCreation, Output int64
	Flags                                   int64

	Repository, Requester, Command, Action, Provider, Model, Role string
}

// Flags of a UsageRow.
const (
	UsageIncomplete = 1 << iota // the counts hold an estimate, or the call has no recorded end
	UsageReported               // they are a CLI's word
	// The job has ended, in one of these ways. A row with neither leaves that to the job's summary.
	UsagePublished
	UsageFailed
)

// A row's value is these numbers as varints, then these texts, each followed by a NUL.
func (r *UsageRow) fields() ([7]*int64, [7]*string) {
	return [...]*int64{&r.RepositoryID, &r.RequesterID, &r.Input, &r.CacheRead, &r.CacheCreation, &r.Output, &r.Flags},
		[...]*string{&r.Repository, &r.Requester, &r.Command, &r.Action, &r.Provider, &r.Model, &r.Role}
}

func timeKey(t time.Time) []byte {
	nanos := max(0, t.Sub(time.Unix(0, 0))) // Sub saturates, where UnixNano would wrap
	return binary.BigEndian.AppendUint64([]byte{usageKeys}, uint64(nanos))
}

func (r *UsageRow) key() []byte {
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint64(timeKey(r.Started), r.Job), uint16(r.Call))
}

func (r *UsageRow) encode() (value []byte) {
	numbers, texts := r.fields()
	for _, n := range numbers {
		value = binary.AppendVarint(value, *n)
	}
	for _, t := range texts {
		value = append(append(value, *t...), 0)
	}
	return value
}

var errDamagedRow = errors.New("a usage row is damaged")

func (r *UsageRow) decode(key, value []byte) error {
	r.Started = time.Unix(0, int64(binary.BigEndian.Uint64(key[1:]))).UTC()
	r.Job, r.Call = binary.BigEndian.Uint64(key[9:]), int(binary.BigEndian.Uint16(key[17:]))
	numbers, texts := r.fields()
	for _, n := range numbers {
		var size int
		if *n, size = binary.Varint(value); size <= 0 {
			return errDamagedRow
		}
		value = value[size:]
	}
	rest := string(value)
	for _, t := range texts {
		var found bool
		if *t, rest, found = strings.Cut(rest, "\x00"); !found {
			return errDamagedRow
		}
	}
	return nil
}

// Usage visits the calls that started at or after from and before to, oldest
// first. A zero time is no bound. The row is valid only during the visit.
func (s *Store) Usage(from, to time.Time, visit func(*UsageRow) error) error {
	var row UsageRow
	return s.scan([]byte{usageKeys}, timeKey(from), forward, func(key, value []byte) error {
		if err := row.decode(key, value); err != nil {
			return err
		} else if !to.IsZero() && !row.Started.Before(to) {
			return errEnough
		}
		return visit(&row)
	})
}
