package journal

import (
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/vfs"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/store"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

func load(t *testing.T, disk vfs.FS) (*Journal, *store.Store) {
	t.Helper()
	s, err := store.OpenOn(disk, "/store")
	expect.NoError(t, err)
	j, err := Load(s, slog.New(slog.DiscardHandler))
	expect.NoError(t, err)
	return j, s
}

func spec(source int64) job.Accepted {
	return job.Accepted{Spec: job.Spec{
		Request: request.Request{Command: "review", Source: request.Source{ID: source}, Requester: request.Account{ID: 7, Login: "writer"}},
		Limits:  job.Limits{Runtime: time.Hour},
	}}
}

func TestPowerCutLosesNoEventThatWasAppended(t *testing.T) {
	disk := vfs.NewStrictMem()
	j, s := load(t, disk)
	cutPower := func() {
		disk.SetIgnoreSyncs(true)
		expect.NoError(t, s.Close())
		disk.ResetToSyncedState()
		disk.SetIgnoreSyncs(false)
		j, s = load(t, disk)
	}
	_, err := j.Accept(spec(1))
	expect.NoError(t, err)
	for _, fact := range []job.Fact{
		job.Acknowledged{}, job.Started{}, job.CallOpened{Role: job.Main, Model: job.Model{Name: "m"}},
		job.Metered{Usage: modelapi.Usage{Input: 3, Output: 4}}, job.CallClosed{}, job.ResultSaved{}, job.Judged{}, job.WriteIssued{},
	} {
		expect.NoError(t, j.Append(1, fact))
		before := j.Open()
		cutPower()
		expect.Equal(t, "after "+fact.String(), j.Open(), before)
	}
	expect.NoError(t, j.Append(1, job.WriteLanded{}))
	cutPower()
	defer s.Close()

	expect.Equal(t, "open jobs", len(j.Open()), 0)
	if _, err := j.Accept(spec(1)); !errors.Is(err, job.ErrFenced) {
		t.Errorf("the same request again: got %v, want it fenced", err)
	}
	next, err := j.Accept(spec(2))
	expect.NoError(t, err)
	expect.Equal(t, "the next ID", next.ID, 2)
	var rows []store.UsageRow
	expect.NoError(t, s.Usage(time.Time{}, time.Time{}, func(row *store.UsageRow) error { row.Started = time.Time{}; rows = append(rows, *row); return nil }))
	expect.Equal(t, "usage", rows, []store.UsageRow{
		{Job: 1, Call: 1, RequesterID: 7, Requester: "writer", Command: "review", Model: "m", Role: "main", Input: 3, Output: 4, Flags: store.UsagePublished},
	})
}

func TestFailedWriteFencesEverythingAfterIt(t *testing.T) {
	j, s := load(t, vfs.NewMem())
	defer s.Close()
	_, err := j.Accept(spec(1))
	expect.NoError(t, err)
	changed := j.Changed()

	err = j.Append(1, job.Deferred{Until: time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC)}) // cannot be encoded

	<-changed
	for _, err := range []error{err, j.Err(), j.Append(1, job.Acknowledged{})} {
		if !errors.Is(err, ErrBroken) {
			t.Errorf("got %v, want ErrBroken", err)
		}
	}
	expect.Equal(t, "events", j.Open()[0].Events, 1)
}

func TestRecentCountsWhatCameBefore(t *testing.T) {
	j, s := load(t, vfs.NewMem())
	defer s.Close()
	mine, others, refused := spec(1), spec(2), spec(3)
	others.Spec.Request.Requester.ID, others.Spec.Request.Repository.ID, refused.Spec.Refusal = 8, 2, &job.Ended{Reason: job.Blocked}
	for _, accepted := range []job.Accepted{mine, others, refused} {
		_, err := j.Accept(accepted)
		expect.NoError(t, err)
	}
	for _, fact := range []job.Fact{job.Acknowledged{}, job.Started{}, job.CallOpened{}, job.Metered{Usage: modelapi.Usage{Input: 5, CacheRead: 100}}} {
		expect.NoError(t, j.Append(1, fact))
	}
	for later, want := range map[time.Duration][2]abi.Counts{
		0:              {{JobsLastHour: 1, JobsLastDay: 1, OpenJobs: 1, TokensLastDay: 15}, {JobsLastHour: 2, JobsLastDay: 2, OpenJobs: 2, TokensLastDay: 15}},
		2 * time.Hour:  {{JobsLastDay: 1, OpenJobs: 1, TokensLastDay: 15}, {JobsLastDay: 2, OpenJobs: 2, TokensLastDay: 15}},
		25 * time.Hour: {{OpenJobs: 1}, {OpenJobs: 2}},
	} {
		got, err := j.Recent(mine.Spec.Request, time.Now().Add(later))
		expect.NoError(t, err)
		expect.Equal(t, later.String(), got, abi.Usage{Requester: want[0], Repository: want[0], Total: want[1]})
	}
}

func TestOneJobsRecordsAreBounded(t *testing.T) {
	j, s := load(t, vfs.NewMem())
	defer s.Close()
	_, err := j.Accept(spec(1))
	expect.NoError(t, errors.Join(err, j.Append(1, job.Acknowledged{}), j.Append(1, job.Started{}), j.Append(1, job.CallOpened{})))
	for range maxRecordBytes / maxLineBytes {
		j.Note(1, "say", strings.Repeat("x", maxLineBytes))
	}
	large := job.Judged{Admission: job.Admission{Hook: abi.AdmitToolCall, Input: []byte(`"` + strings.Repeat("x", maxRecordBytes/3) + `"`)}}
	expect.NoError(t, j.Append(1, large))

	expect.Error(t, j.Append(1, large), "the limit is 64 MiB")

	expect.NoError(t, j.Append(1, job.CallClosed{}))
	size, err := s.Size(1)
	expect.Equal(t, "within the limit", err == nil && size < maxRecordBytes, true)
}

func TestVerifyFindsWhatDoesNotAgree(t *testing.T) {
	event := func(f job.Fact) []byte {
		data, _ := json.Marshal(job.Event{At: time.Now(), Fact: f})
		return data
	}
	queued := []byte(`{"state":"queued"}`)
	for want, entry := range map[string]store.Entry{
		"is damaged":         {Job: 1, Seq: 1, Event: []byte("{"), Summary: queued, Open: true},
		"does not allow it":  {Job: 1, Seq: 1, Event: event(job.WriteIssued{}), Summary: queued, Open: true},
		"its summary":        {Job: 1, Seq: 1, Event: event(job.Acknowledged{}), Summary: []byte(`{"state":"published"}`), Open: true},
		"open or settled":    {Job: 1, Seq: 1, Event: event(job.Acknowledged{}), Summary: queued},
		"its usage":          {Job: 1, Seq: 1, Event: event(job.Acknowledged{}), Summary: queued, Open: true, Usage: []store.UsageRow{{Job: 1, Started: time.Now()}}},
		"request's identity": {Job: 2, Event: event(spec(2)), Summary: queued, Open: true},
	} {
		j, s := load(t, vfs.NewMem())
		_, err := j.Accept(spec(1))
		expect.NoError(t, err)
		_, err = Verify(s)
		expect.NoError(t, errors.Join(err, s.Append(entry)))
		_, err = Verify(s)
		expect.Error(t, err, want)
		expect.NoError(t, s.Close())
	}
}
