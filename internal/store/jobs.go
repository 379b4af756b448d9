package store

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble"
)

// The first byte of each kind of key.
const (
	eventKeys   = 'e'
	summaryKeys = 's'
	openKeys    = 'o'
	requestKeys = 'r'
	lineKeys    = 'l'
	usageKeys   = 'u'
	keptKeys    = 'k'
)

func jobKey(kind byte, job uint64) []byte { return binary.BigEndian.AppendUint64([]byte{kind}, job) }

func seqKey(kind byte, job uint64, seq int) []byte {
	return binary.BigEndian.AppendUint32(jobKey(kind, job), uint32(seq))
}

// An Entry is one event of a job, with all that it changes.
type Entry struct {
	Job     uint64
	Seq     int // from 0
	Event   []byte
	Summary []byte
	Open    bool
	Kept    Kept       // if it is not open
	Request string     // the identity to bind to the job, if not empty
	Usage   []UsageRow // replace the rows of the same calls
	Line    Line       // is added, if it has data
}

// A Line is one entry of a job's live display.
type Line struct {
	Seq  int // from 0
	Data []byte
}

// Append writes an entry and syncs it.
func (s *Store) Append(e Entry) error {
	s.appending.Lock()
	defer s.appending.Unlock()
	batch := s.db.NewBatch()
	defer batch.Close()
	var err error
	set := func(key, value []byte) { err = errors.Join(err, batch.Set(key, value, nil)) }
	set(countKey, binary.BigEndian.AppendUint64(nil, s.count+1))
	set(seqKey(eventKeys, e.Job, e.Seq), e.Event)
	set(jobKey(summaryKeys, e.Job), e.Summary)
	if e.Open {
		set(jobKey(openKeys, e.Job), nil)
		err = errors.Join(err, batch.Delete(jobKey(keptKeys, e.Job), nil))
	} else {
		set(jobKey(keptKeys, e.Job), e.Kept.encode())
		err = errors.Join(err, batch.Delete(jobKey(openKeys, e.Job), nil))
	}
	if e.Request != "" {
		set(append([]byte{requestKeys}, e.Request...), binary.BigEndian.AppendUint64(nil, e.Job))
	}
	for _, row := range e.Usage {
		set(row.key(), row.encode())
	}
	if e.Line.Data != nil {
		set(seqKey(lineKeys, e.Job, e.Line.Seq), e.Line.Data)
	}
	if err == nil {
		err = batch.Commit(pebble.Sync)
	}
	if err == nil {
		s.setMark(s.count + 1)
	}
	return err
}

// AddLine writes a line without waiting for the disk. A crash may lose it.
func (s *Store) AddLine(job uint64, line Line) error {
	return s.db.Set(seqKey(lineKeys, job, line.Seq), line.Data, pebble.NoSync)
}

// Events returns a job's events, oldest first; none if there is no such job.
func (s *Store) Events(job uint64) ([][]byte, error) { return s.sequence(eventKeys, job, 0) }

// Lines returns a job's lines from the number from on.
func (s *Store) Lines(job uint64, from int) ([][]byte, error) { return s.sequence(lineKeys, job, from) }

func (s *Store) sequence(kind byte, job uint64, from int) (values [][]byte, err error) {
	err = s.scan(jobKey(kind, job), seqKey(kind, job, from), forward, func(_, value []byte) error {
		values = append(values, bytes.Clone(value))
		return nil
	})
	return values, err
}

// LineCount is the number of lines that a job has.
func (s *Store) LineCount(job uint64) (n int, err error) {
	prefix := jobKey(lineKeys, job)
	err = s.scan(prefix, prefix, backward, func(key, _ []byte) error {
		n = int(binary.BigEndian.Uint32(key[len(prefix):])) + 1
		return errEnough
	})
	return n, err
}

// Size is the number of bytes in a job's events and lines.
func (s *Store) Size(job uint64) (size int64, err error) {
	for _, kind := range []byte{eventKeys, lineKeys} {
		err = errors.Join(err, s.scan(jobKey(kind, job), jobKey(kind, job), forward, func(_, value []byte) error {
			size += int64(len(value))
			return nil
		}))
	}
	return size, err
}

// Summary returns a job's summary, or nil if there is no such job.
func (s *Store) Summary(job uint64) ([]byte, error) { return s.get(jobKey(summaryKeys, job)) }

// OpenJobs lists the jobs that need attention, oldest first.
func (s *Store) OpenJobs() (jobs []uint64, err error) {
	prefix := []byte{openKeys}
	err = s.scan(prefix, prefix, forward, func(key, _ []byte) error {
		jobs = append(jobs, binary.BigEndian.Uint64(key[1:]))
		return nil
	})
	return jobs, err
}

// Summaries visits the jobs, newest first, until visit returns false.
func (s *Store) Summaries(visit func(job uint64, summary []byte) bool) error {
	prefix := []byte{summaryKeys}
	return s.scan(prefix, prefix, backward, func(key, value []byte) error {
		if !visit(binary.BigEndian.Uint64(key[1:]), value) {
			return errEnough
		}
		return nil
	})
}

// HasRequest reports whether a job is bound to a request's identity.
func (s *Store) HasRequest(identity string) (bool, error) {
	job, err := s.get(append([]byte{requestKeys}, identity...))
	return job != nil, err
}
