package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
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

	// LongContext is the part of the counts that was billed at the rates of a long context.
	LongContext Counts `json:",omitzero"`
}

// Counts are tokens of the four kinds.
type Counts struct{ Input, CacheRead, CacheCreation, Output int64 }

func (c *Counts) fields() [4]*int64 {
	return [...]*int64{&c.Input, &c.CacheRead, &c.CacheCreation, &c.Output}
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
// The counts of LongContext follow as varints, unless all are 0.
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
	if r.LongContext != (Counts{}) {
		for _, n := range r.LongContext.fields() {
			value = binary.AppendVarint(value, *n)
		}
	}
	return value
}

var errDamagedRow = errors.New("a usage row is damaged")

const usageKeyBytes = 1 + 8 + 8 + 2

// decode reads a key and its value from data. The row's texts are parts of same, which has the bytes of data.
func (r *UsageRow) decode(data []byte, same string) error {
	if len(data) < usageKeyBytes {
		return errDamagedRow
	}
	r.Started = time.Unix(0, int64(binary.BigEndian.Uint64(data[1:]))).UTC()
	r.Job, r.Call = binary.BigEndian.Uint64(data[9:]), int(binary.BigEndian.Uint16(data[17:]))
	numbers, texts := r.fields()
	length := usageKeyBytes
	for _, n := range &numbers {
		var size int
		if *n, size = binary.Varint(data[length:]); size <= 0 {
			return errDamagedRow
		}
		length += size
	}
	for _, t := range &texts {
		size := strings.IndexByte(same[length:], 0)
		if size < 0 {
			return errDamagedRow
		}
		*t, length = same[length:length+size], length+size+1
	}
	r.LongContext = Counts{}
	if length == len(data) {
		return nil
	}
	for _, n := range r.LongContext.fields() {
		var size int
		if *n, size = binary.Varint(data[length:]); size <= 0 {
			return errDamagedRow
		}
		length += size
	}
	return nil
}

// Usage visits the calls that started at or after from and before to, oldest
// first. A zero time is no bound. The row is valid only during the visit, and
// a text of it that is kept keeps those of its batch in memory.
func (s *Store) Usage(from, to time.Time, visit func(*UsageRow) error) (err error) {
	// Reading takes about as long as adding up, so the two overlap.
	const batches = 4
	full, empty := make(chan []UsageRow, batches), make(chan []UsageRow, batches)
	for range batches {
		empty <- nil
	}
	var readErr error
	go func() {
		defer close(full)
		readErr = s.readUsage(from, to, empty, full)
	}()
	for rows := range full {
		if err != nil {
			continue
		}
		for i := 0; i < len(rows) && err == nil; i++ {
			err = visit(&rows[i])
		}
		if empty <- rows; err != nil {
			close(empty)
		}
	}
	return cmp.Or(err, readErr)
}

// readUsage fills batches until the rows end or empty is closed.
func (s *Store) readUsage(from, to time.Time, empty <-chan []UsageRow, full chan<- []UsageRow) error {
	const batchRows = 512
	var data []byte
	starts, end := []int{0}, timeKey(to)
	flush := func() error {
		rows, wanted := <-empty
		if !wanted {
			return errEnough
		}
		same := string(data)
		rows = slices.Grow(rows[:0], len(starts)-1)[:len(starts)-1]
		for i := range rows {
			if err := rows[i].decode(data[starts[i]:starts[i+1]], same[starts[i]:starts[i+1]]); err != nil {
				return err
			}
		}
		data, starts = data[:0], starts[:1]
		full <- rows
		return nil
	}
	if err := s.scan([]byte{usageKeys}, timeKey(from), forward, func(key, value []byte) error {
		if !to.IsZero() && bytes.Compare(key, end) >= 0 {
			return errEnough
		}
		data = append(append(data, key...), value...)
		if starts = append(starts, len(data)); len(starts) > batchRows {
			return flush()
		}
		return nil
	}); err != nil {
		return err
	}
	return flush()
}
