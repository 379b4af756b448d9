// Package journal keeps jobs in the store, and the open ones in memory. An
// event is checked, then synced, and only then visible.
package journal

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/store"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// ErrBroken means that a write failed. No later one succeeds, so no effect
// that needs an intent can happen.
var ErrBroken = errors.New("the journal cannot be written; check the disk of state_dir")

// A Journal is safe for concurrent use.
type Journal struct {
	store *store.Store
	log   *slog.Logger

	mu      sync.Mutex
	open    map[job.ID]*openJob
	last    job.ID
	broken  error
	changed chan struct{}

	observers []func(job.Job, job.Event)
}

type openJob struct {
	job.Job
	lines  int
	bytes  int64 // of its events and lines
	latest Line  // since the start of this process
}

// Load reads the open jobs, and no others.
func Load(s *store.Store, log *slog.Logger) (*Journal, error) {
	j := &Journal{store: s, log: log, open: map[job.ID]*openJob{}, changed: make(chan struct{})}
	if err := s.Summaries(func(id uint64, _ []byte) bool { j.last = job.ID(id); return false }); err != nil {
		return nil, err
	}
	ids, err := s.OpenJobs()
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		if j.open[job.ID(id)], err = j.read(job.ID(id)); err != nil {
			return nil, err
		}
	}
	return j, nil
}

func (j *Journal) read(id job.ID) (*openJob, error) {
	var open openJob
	var errs [3]error
	open.Job, _, errs[0] = j.History(id)
	open.lines, errs[1] = j.store.LineCount(uint64(id))
	open.bytes, errs[2] = j.store.Size(uint64(id))
	return &open, errors.Join(errs[:]...)
}

// Reissue opens a settled job again, so that its saved result is posted.
func (j *Journal) Reissue(id job.ID, by job.Person) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	settled, err := j.read(id)
	if err == nil {
		_, err = j.append(settled, job.Reissued{Person: by})
	}
	return err
}

// Knows reports whether a request has a job, open or not.
func (j *Journal) Knows(key string) (bool, error) { return j.store.HasRequest(key) }

// Accept starts a job. A request that has one already is fenced.
func (j *Journal) Accept(accepted job.Accepted) (job.Job, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if known, err := j.Knows(accepted.Spec.Request.Key()); err != nil || known {
		return job.Job{}, cmp.Or(err, job.ErrFenced)
	}
	state, err := j.append(&openJob{Job: job.Job{ID: j.last + 1}}, accepted)
	if err == nil {
		j.last++
	}
	return state, err
}

// Append adds a fact to an open job. If it returns nil the fact is on disk;
// otherwise whatever the fact announces must not be done.
func (j *Journal) Append(id job.ID, fact job.Fact) error {
	return j.Decide(id, func(job.Job) job.Fact { return fact })
}

// Decide is Append for a fact that depends on the job's state, which cannot
// change in between.
func (j *Journal) Decide(id job.ID, decide func(job.Job) job.Fact) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	open, ok := j.open[id]
	if !ok {
		return fmt.Errorf("job %s has ended: %w", id, job.ErrFenced)
	}
	_, err := j.append(open, decide(open.Job))
	return err
}

func (j *Journal) append(open *openJob, fact job.Fact) (job.Job, error) {
	if j.broken != nil {
		return job.Job{}, j.broken
	}
	event := job.Event{At: time.Now().UTC(), Fact: fact}
	next, err := open.Apply(event)
	if err != nil {
		return job.Job{}, err
	}
	entry := store.Entry{Job: uint64(next.ID), Seq: open.Events, Open: !next.Settled(), Usage: changedRows(open.Job, next, fact)}
	if open.Events == 0 {
		entry.Request = next.Request.Key()
	}
	var errs [3]error
	entry.Event, errs[0] = json.Marshal(event)
	entry.Summary, errs[1] = json.Marshal(Summarize(next))
	line := Line{At: event.At, Kind: event.Kind(), Text: fact.String()}
	if !IsRoutine(fact) {
		entry.Line.Seq = open.lines
		entry.Line.Data, errs[2] = json.Marshal(line)
	}
	size := open.bytes + int64(len(entry.Event)+len(entry.Line.Data))
	if judged, ok := fact.(job.Judged); ok && judged.Admission.Hook == abi.AdmitToolCall && size > maxRecordBytes { // nothing else is both large and endless
		return job.Job{}, job.Refuse(job.RecordsTooLarge, "the limit is %d MiB", maxRecordBytes>>20)
	}
	entry.Kept = store.Kept{Since: event.At, Bytes: size}
	if err = errors.Join(errs[:]...); err == nil {
		err = j.store.Append(entry)
	}
	defer j.notify()
	if err != nil {
		j.broken = fmt.Errorf("%w: %w", ErrBroken, err)
		return job.Job{}, j.broken
	}
	j.report(next, event)
	for _, observe := range j.observers {
		observe(next, event)
	}
	if open.Job, open.bytes = next, size; entry.Line.Data != nil {
		open.lines, open.latest = open.lines+1, line
	}
	if j.open[next.ID] = open; next.Settled() {
		delete(j.open, next.ID)
	}
	return next, nil
}

// Observe has f told of each event once it is on disk, with the job after it.
// f must not use the journal.
func (j *Journal) Observe(f func(job.Job, job.Event)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.observers = append(j.observers, f)
}

// IsRoutine reports whether a fact is not worth a line: that the policies allow something.
func IsRoutine(fact job.Fact) bool {
	judged, ok := fact.(job.Judged)
	return ok && judged.Admission.Verdict().Answer.Action == abi.Allow
}

// report logs metadata only. The detail of a failure, and a policy's reason, can quote the model.
func (j *Journal) report(state job.Job, e job.Event) {
	attributes := []any{"job", state.ID, "state", state.State()}
	more := []any{"more", "minion jobs show " + state.ID.String()}
	switch f := e.Fact.(type) {
	case job.Metered:
		return
	case job.Judged:
		if IsRoutine(f) {
			return
		}
		attributes = slices.Concat(attributes, []any{"hook", f.Admission.Hook, "policy", f.Admission.Verdict().Policy}, more)
	case job.Accepted:
		attributes = append(attributes, "detail", job.Accepted{Spec: f.Spec}.String())
	case job.Ended:
		attributes = slices.Concat(attributes, []any{"reason", f.Reason}, more)
	default:
		attributes = append(attributes, "detail", f.String())
	}
	j.log.Info(e.Kind(), attributes...)
}

func (j *Journal) notify() {
	close(j.changed)
	j.changed = make(chan struct{})
}

// Changed returns a channel that is closed at the next event or line. Take it
// before reading, so that no change is missed.
func (j *Journal) Changed() <-chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.changed
}

// Err is [ErrBroken] once a write has failed.
func (j *Journal) Err() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.broken
}

// Open returns the jobs that are not settled, oldest first.
func (j *Journal) Open() []job.Job {
	j.mu.Lock()
	defer j.mu.Unlock()
	jobs := make([]job.Job, 0, len(j.open))
	for _, id := range slices.Sorted(maps.Keys(j.open)) {
		jobs = append(jobs, j.open[id].Job)
	}
	return jobs
}

// An Asker is one requester in one repository.
type Asker struct{ Repository, Requester int64 }

// Askers counts the jobs that have no outcome yet, in all and for each asker.
func (j *Journal) Askers() (total int, each map[Asker]int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	each = map[Asker]int{}
	for _, open := range j.open {
		if open.Outcome == nil {
			total++
			each[Asker{open.Request.Repository.ID, open.Request.Requester.ID}]++
		}
	}
	return total, each
}

// Get returns a job if it is open.
func (j *Journal) Get(id job.ID) (job.Job, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if open, ok := j.open[id]; ok {
		return open.Job, true
	}
	return job.Job{}, false
}
