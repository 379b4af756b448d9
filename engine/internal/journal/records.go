package journal

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/store"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// ErrNoJob means that no job has the ID.
var ErrNoJob = errors.New("there is no such job; `minion jobs list` shows them")

// ErrForgotten means that only a job's summary is left.
var ErrForgotten = errors.New("its private records have been deleted, as [retention] in the configuration says")

// A Summary is stored beside a job's events, so that a list folds none.
type Summary struct {
	ID          string    `json:"id"`
	Command     string    `json:"command"`
	Action      string    `json:"action"`
	Repository  string    `json:"repository"`
	Thread      int       `json:"thread"`
	Requester   string    `json:"requester"`
	State       string    `json:"state"`
	Reason      string    `json:"reason,omitempty"`
	Stop        string    `json:"stop,omitempty"`
	TotalTokens int64     `json:"total_tokens"`
	AcceptedAt  time.Time `json:"accepted_at"`
	EndedAt     time.Time `json:"ended_at,omitzero"`

	RepositoryID int64  `json:"repository_id"`
	RequesterID  int64  `json:"requester_id"`
	Agent        string `json:"agent,omitempty"`
}

// Summarize gives a job's summary.
func Summarize(j job.Job) Summary {
	r := j.Request
	s := Summary{
		ID: j.ID.String(), Command: r.Command, Action: string(j.Action), Thread: r.Thread.Number,
		Repository: r.Repository.Name, RepositoryID: r.Repository.ID, Requester: r.Requester.Login, RequesterID: r.Requester.ID,
		State: string(j.State()), Stop: string(j.Stop), TotalTokens: j.Usage().Total(), AcceptedAt: j.AcceptedAt, EndedAt: j.EndedAt,
	}
	if j.Outcome != nil {
		s.Reason = string(j.Outcome.Reason)
	}
	if j.Agent != nil {
		s.Agent = j.Agent.Name
	}
	return s
}

// Subject is the job's thread, or its repository if it has none.
func (s Summary) Subject() string { return request.Name(s.Repository, s.Thread) }

// Summaries visits the jobs, newest first, until visit returns false.
func (j *Journal) Summaries(visit func(Summary) bool) error {
	var damaged error
	err := j.store.Summaries(func(_ uint64, stored []byte) bool {
		var s Summary
		damaged = json.Unmarshal(stored, &s)
		return damaged == nil && visit(s)
	})
	return errors.Join(err, damaged)
}

// Page returns at most limit jobs, newest first, that are older than before and
// are a requester's. 0 stands for any ID.
func (j *Journal) Page(before job.ID, requester int64, limit int) ([]Summary, error) {
	var stored [][]byte
	err := j.store.Summaries(func(id uint64, summary []byte) bool {
		if (before == 0 || job.ID(id) < before) && (requester == 0 || gjson.GetBytes(summary, "requester_id").Int() == requester) {
			stored = append(stored, bytes.Clone(summary))
		}
		return len(stored) < limit
	})
	return decodeAll[Summary](stored, err)
}

// Summary returns any job's summary.
func (j *Journal) Summary(id job.ID) (s Summary, err error) {
	stored, err := j.store.Summary(uint64(id))
	if err == nil && stored == nil {
		return s, fmt.Errorf("job %s: %w", id, ErrNoJob)
	} else if err == nil {
		err = json.Unmarshal(stored, &s)
	}
	return s, err
}

// missing says why a job has no records.
func (j *Journal) missing(id job.ID) error {
	_, err := j.Summary(id)
	return cmp.Or(err, fmt.Errorf("job %s: %w", id, ErrForgotten))
}

// Forget deletes the private records of those of the jobs that are settled.
func (j *Journal) Forget(ids []uint64) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.store.Forget(slices.DeleteFunc(slices.Clone(ids), func(id uint64) bool { return j.open[job.ID(id)] != nil }))
}

// History reads any job from the store, with its events.
func (j *Journal) History(id job.ID) (job.Job, []job.Event, error) {
	events, err := decodeAll[job.Event](j.store.Events(uint64(id)))
	if err != nil {
		return job.Job{}, nil, fmt.Errorf("read job %s: %w", id, err)
	}
	if len(events) == 0 {
		return job.Job{}, nil, j.missing(id)
	}
	state, err := job.Fold(id, events)
	return state, events, err
}

// A Line is one entry of a job's live display: an event, or something that
// happened in a call. Its text may be the model's.
type Line struct {
	At   time.Time `json:"at"`
	Kind string    `json:"kind"`
	Text string    `json:"text"`
	// Style is set only by a policy, when the line is shown.
	Style abi.Style `json:"-"`
}

const (
	maxLineBytes = 8 << 10
	// maxRecordBytes bounds one job's events and lines. Notes stop at half of
	// it, which leaves room for what must be journalled.
	maxRecordBytes = 64 << 20
)

// Note adds a line to an open job's display. It is for people to watch, so it
// is not synced, and it is dropped once the job has too many.
func (j *Journal) Note(id job.ID, kind, note string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	open, ok := j.open[id]
	if !ok || j.broken != nil || open.bytes > maxRecordBytes/2 {
		return
	}
	line := Line{At: time.Now().UTC(), Kind: kind, Text: text.Clip(note, maxLineBytes)}
	data, err := json.Marshal(line)
	if err == nil && j.store.AddLine(uint64(id), store.Line{Seq: open.lines, Data: data}) == nil {
		open.lines, open.latest = open.lines+1, line
		open.bytes += int64(len(data))
		j.notify()
	}
}

// Latest is an open job's last line, or zero if it has had none in this process.
func (j *Journal) Latest(id job.ID) Line {
	j.mu.Lock()
	defer j.mu.Unlock()
	if open, ok := j.open[id]; ok {
		return open.latest
	}
	return Line{}
}

// Count is how many jobs have ever been accepted.
func (j *Journal) Count() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return int(j.last)
}

// LastLines returns at most n lines from the end of a job's display, and how many came before them.
func (j *Journal) LastLines(id job.ID, n int) (lines []Line, skipped int, err error) {
	count, err := j.store.LineCount(uint64(id))
	if skipped = max(0, count-n); err == nil {
		lines, _, err = j.Lines(id, skipped)
	}
	return lines, skipped, err
}

// Lines returns a job's display from line number from on, and whether that is
// the last of it.
func (j *Journal) Lines(id job.ID, from int) (lines []Line, last bool, err error) {
	_, open := j.Get(id) // before the read, so that no line can follow the last
	lines, err = decodeAll[Line](j.store.Lines(uint64(id), from))
	if err == nil && from == 0 && len(lines) == 0 {
		err = j.missing(id)
	}
	return lines, !open, err
}

func decodeAll[T any](stored [][]byte, err error) ([]T, error) {
	values := make([]T, len(stored))
	for i := 0; i < len(stored) && err == nil; i++ {
		err = json.Unmarshal(stored[i], &values[i])
	}
	return values, err
}
