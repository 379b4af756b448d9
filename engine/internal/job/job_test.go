package job

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

var (
	epoch    = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	accepted = Accepted{Spec: Spec{Limits: Limits{Runtime: time.Hour, Grace: 2 * time.Minute}}}

	queued  = []Fact{accepted, Acknowledged{}}
	started = then(queued, Started{})
	calling = then(started, CallOpened{})
	unpaid  = then(calling, CallClosed{Unpaid: true})
	paid    = then(calling, Metered{modelapi.Usage{Output: 1}}, CallClosed{})
	saved   = then(paid, ResultSaved{}, judged(abi.Allow))
	issued  = then(saved, WriteIssued{})
	invalid = then(issued, WriteRejected{Invalid: true})
	failed  = then(paid, Ended{Reason: CallFailed})
)

func deciding(hook abi.Hook, actions ...abi.Action) (a Admission) {
	for _, action := range actions {
		a.Decisions = append(a.Decisions, Decision{Answer: abi.Admission{Action: action}})
	}
	a.Hook, a.Input = hook, json.RawMessage("{}")
	return a
}

func judged(actions ...abi.Action) Fact {
	return Judged{Admission: deciding(abi.AdmitPublication, actions...)}
}

func admitted(actions ...abi.Action) []Fact {
	return []Fact{Accepted{accepted.Spec, new(deciding(abi.AdmitRequest, actions...))}, Acknowledged{}}
}

func then(facts []Fact, more ...Fact) []Fact { return slices.Concat(facts, more) }

func after(t *testing.T, facts []Fact) Job {
	t.Helper()
	var events []Event
	for _, f := range facts {
		events = append(events, Event{epoch, f})
	}
	j, err := Fold(1, events)
	expect.NoError(t, err)
	return j
}

func TestWhatWouldPayOrPostTwiceIsFenced(t *testing.T) {
	for name, c := range map[string]struct {
		history []Fact
		next    Fact
		later   time.Duration
	}{
		"work before the reaction":                  {[]Fact{accepted}, Started{}, 0},
		"a restart of a call with no end":           {then(calling, Recovered{}), Started{}, 0},
		"a restart after a paid call":               {then(paid, Deferred{}), Started{}, 0},
		"a metered call closed as unpaid":           {then(calling, Metered{modelapi.Usage{Input: 1}}), CallClosed{Unpaid: true}, 0},
		"a call after a stop":                       {then(started, StopRequested{}), CallOpened{}, 0},
		"a call after the deadline":                 {started, CallOpened{}, time.Hour},
		"a write after a stop":                      {then(saved, StopRequested{}), WriteIssued{}, 0},
		"reissuing a blocked result":                {then(paid, ResultSaved{}, judged(abi.Block), Ended{Reason: Blocked}, ReplyWaived{}), Reissued{}, 0},
		"reissuing beside a reply that is due":      {then(saved, Ended{Reason: WriteRefused}), Reissued{}, 0},
		"reissuing a published result":              {then(issued, WriteLanded{}), Reissued{}, 0},
		"a write with no result":                    {paid, WriteIssued{}, 0},
		"work on a held request":                    {admitted(abi.Hold, abi.Allow), Started{}, 0},
		"approval of a blocked request":             {admitted(abi.Hold, abi.Block), Approved{}, 0},
		"approval after a week":                     {admitted(abi.Hold), Approved{}, MaxHold},
		"a write that no policy has seen":           {then(paid, ResultSaved{}), WriteIssued{}, 0},
		"a write of a held result":                  {then(paid, ResultSaved{}, judged(abi.Hold)), WriteIssued{}, 0},
		"a write of a blocked result":               {then(paid, ResultSaved{}, judged(abi.Block)), WriteIssued{}, 0},
		"a second opinion":                          {then(paid, ResultSaved{}, judged(abi.Block)), judged(abi.Allow), 0},
		"a second write":                            {issued, WriteIssued{}, 0},
		"a write straight after a 422":              {invalid, WriteIssued{}, 0},
		"giving up within the grace":                {invalid, WriteMissing{}, time.Minute},
		"a failure beside a write that is in doubt": {issued, Ended{Reason: OutOfTime}, 0},
		"a second reply":                            {then(failed, WriteIssued{}), WriteIssued{}, 0},
		"a second outcome":                          {failed, Ended{Reason: StoppedByPerson}, 0},
		"a late result":                             {failed, ResultSaved{}, 0},
	} {
		if _, err := after(t, c.history).Apply(Event{epoch.Add(c.later), c.next}); !errors.Is(err, ErrFenced) {
			t.Errorf("%s: got %v, want it fenced", name, err)
		}
	}
}

// gist is a fact's class or reason.
func gist(f Fact) string {
	switch f := f.(type) {
	case Deferred:
		return "retry " + string(f.Class)
	case Ended:
		return string(f.Reason)
	case nil:
		return ""
	}
	return Event{Fact: f}.Kind()
}

func TestFailurePolicy(t *testing.T) {
	fault := func(class FaultClass) error { return Retry(class, errors.New("trouble")) }
	shutdown := &Fault{Class: Outage, Reason: Shutdown, Err: errors.New("shutdown")}
	twice := then(started, Deferred{Class: Passing}, Started{}, Deferred{Class: Passing}, Started{})
	for name, c := range map[string]struct {
		history []Fact
		err     error
		want    string
	}{
		"GitHub before a call":           {twice, fault(Outage), "retry outage"},
		"a first passing fault":          {started, fault(Passing), "retry passing"},
		"a third passing fault":          {twice, fault(Passing), "attempts"},
		"an error of unknown kind":       {started, errors.New("?"), "internal"},
		"a refusal":                      {started, Refuse(SourceTooLarge, "big"), "source_too_large"},
		"a provider that is down":        {unpaid, fault(ProviderDown), "retry provider"},
		"anything after a paid call":     {paid, fault(Outage), "internal"},
		"shutdown before paying":         {unpaid, shutdown, "retry outage"},
		"shutdown after paying":          {paid, shutdown, "shutdown"},
		"a stop outranks the fault":      {then(paid, StopRequested{}), fault(Passing), "stopped"},
		"GitHub with a saved result":     {saved, fault(Outage), "retry outage"},
		"attempts spare a saved result":  {then(twice, saved[3:]...), fault(Passing), "retry passing"},
		"ineligible with a saved result": {saved, Fail(Ineligible, "edited"), "ineligible"},
		"a write in doubt":               {issued, Fail(Internal, "?"), "retry outage"},
		"GitHub with a reply due":        {failed, fault(Outage), "retry outage"},
		"ineligible with a reply due":    {failed, Fail(Ineligible, "edited"), "reply_waived"},
	} {
		expect.Equal(t, name, gist(after(t, c.history).After(c.err, epoch)), c.want)
	}
	limited := after(t, queued).After(&Fault{Class: Outage, NotBefore: epoch.Add(time.Hour), Err: errors.New("429")}, epoch)
	expect.Equal(t, "the wait after a rate limit", limited.(Deferred).Until, epoch.Add(time.Hour))
}

func TestNext(t *testing.T) {
	waiting := Deferred{Class: Outage, Until: epoch.Add(48 * time.Hour)}
	for name, c := range map[string]struct {
		history []Fact
		later   time.Duration
		move    Move
		fact    string
	}{
		"new":                            {[]Fact{accepted}, 0, Acknowledge, ""},
		"queued for hours":               {queued, 23 * time.Hour, Work, ""},
		"queued for a day":               {queued, 24 * time.Hour, Record, "queue_timeout"},
		"deferred":                       {then(started, waiting), 0, Wait, ""},
		"deferred past the deadline":     {then(started, waiting), time.Hour, Record, "deadline"},
		"deferred before a restart":      {then(started, waiting, Recovered{}), 0, Work, ""},
		"interrupted in a call":          {calling, 0, Record, "call_lost"},
		"interrupted after a call":       {paid, 0, Record, "call_lost"},
		"saved":                          {saved, 0, Post, ""},
		"saved, after a long absence":    {saved, 2 * MaxPublishWait, Post, ""},
		"saved, and refused for days":    {then(saved, slices.Repeat([]Fact{waiting}, minWriteTries)...), 72 * time.Hour, Post, ""},
		"saved, and refused for a week":  {then(saved, slices.Repeat([]Fact{waiting}, minWriteTries)...), MaxPublishWait, Record, "publish_timeout"},
		"stopped, and reissued":          {then(saved, StopRequested{}, Ended{Reason: StoppedByPerson}, ReplyWaived{}, Reissued{}), 0, Post, ""},
		"held for days":                  {admitted(abi.Hold), 6 * 24 * time.Hour, Wait, ""},
		"held for a week":                {admitted(abi.Hold), MaxHold, Record, "hold_timeout"},
		"held and stopped":               {then(admitted(abi.Hold), StopRequested{}), 0, Record, "stopped"},
		"blocked":                        {admitted(abi.Allow, abi.Block), 0, Record, "policy"},
		"not yet judged":                 {then(paid, ResultSaved{}), 0, Judge, ""},
		"in doubt, late and stopped":     {then(issued, StopRequested{}), 2 * time.Hour, Look, ""},
		"rejected":                       {then(issued, WriteRejected{}), 0, Post, ""},
		"a reply after a long absence":   {failed, 72 * time.Hour, Post, ""},
		"a reply that never goes":        {then(failed, slices.Repeat([]Fact{waiting}, minWriteTries)...), 72 * time.Hour, Record, "reply_waived"},
		"one fault after a long absence": {then(failed, waiting), 72 * time.Hour, Post, ""},
		"restored in a call":             {then(calling, Restored{epoch}), 0, Acknowledge, ""},
		"restored, and not answered":     {then(calling, Restored{epoch}, Acknowledged{}), 24 * time.Hour, Wait, ""},
		"restored in a call, approved":   {then(calling, Restored{epoch}, Acknowledged{}, Approved{}), 0, Record, "call_lost"},
		"restored long after, approved":  {then(saved, Restored{epoch.Add(-48 * time.Hour)}, Acknowledged{}, Approved{}), 24 * time.Hour, Post, ""},
		"reissued":                       {then(issued, Ended{Reason: WriteUnknown}, Reissued{}), 0, Post, ""},
		"published":                      {then(issued, WriteLanded{}), 0, Rest, ""},
	} {
		step := after(t, c.history).Next(epoch.Add(c.later))
		expect.Equal(t, name, [2]any{step.Move, gist(step.Fact)}, [2]any{c.move, c.fact})
	}
}

func TestDeadlineIsNeverRenewed(t *testing.T) {
	j, err := after(t, then(started, Deferred{})).Apply(Event{epoch.Add(time.Minute), Started{}})
	expect.NoError(t, err)
	expect.Equal(t, "deadline", j.Deadline, epoch.Add(time.Hour))
}

func TestClocksPauseDuringAHold(t *testing.T) {
	later := epoch.Add(72 * time.Hour)
	for want, history := range map[Step][]Fact{
		{Move: Work, Until: later.Add(MaxQueueWait)}: admitted(abi.Hold),
		{Move: Post}: then(paid, ResultSaved{}, judged(abi.Hold)),
	} {
		j, err := after(t, history).Apply(Event{later, Approved{}})
		expect.NoError(t, err)
		expect.Equal(t, "the step after approval", j.Next(later), want)
	}
}

// A run plays one job against a world that fails at random.
type run struct {
	*rapid.T
	Job
	now         time.Time
	events      []Event
	pays, posts int
}

// do applies a fact, then may crash or be stopped. It reports whether the step goes on.
func (r *run) do(f Fact) bool {
	next, err := r.Apply(Event{r.now, f})
	if err != nil {
		return false
	}
	r.Job, r.events = next, append(r.events, Event{r.now, f})
	switch rapid.IntRange(0, 30).Draw(r.T, "mishap") {
	case 29:
		r.do(StopRequested{})
	case 30:
		r.do(Recovered{})
		return false
	}
	return true
}

func (r *run) chance() bool { return rapid.Bool().Draw(r.T, "chance") }

func (r *run) fail() {
	class := rapid.SampledFrom([]FaultClass{Outage, Outage, ProviderDown, Passing, Final}).Draw(r.T, "class")
	r.do(r.After(Retry(class, errors.New("trouble")), r.now))
}

func (r *run) work() {
	if !r.do(Started{}) || !r.do(CallOpened{}) {
		return
	}
	reached := !r.chance()
	if reached {
		r.pays++
	}
	if !r.do(CallClosed{Unpaid: !reached}) {
		return
	}
	if reached && !r.chance() {
		r.do(ResultSaved{})
	} else {
		r.fail()
	}
}

func (r *run) post() {
	if !r.do(WriteIssued{}) {
		return
	}
	answer := rapid.SampledFrom([]int{200, 403, 422, 502}).Draw(r.T, "status")
	if answer == 200 || (answer != 403 && r.chance()) {
		r.posts++
	}
	switch {
	case answer == 200:
		r.do(WriteLanded{})
	case answer == 422:
		r.do(WriteRejected{Invalid: true})
	case answer == 502 || r.do(WriteRejected{}):
		r.fail()
	}
}

func TestEveryJobEndsHavingPaidAndPostedOnceAtMost(t *testing.T) {
	expect.Seeded(t)
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			r := &run{T: t, Job: Job{ID: 1}, now: epoch}
			r.do(accepted)
			for steps := 0; !r.Settled(); steps++ {
				switch step := r.Next(r.now); {
				case steps > 2000:
					t.Fatalf("the job does not end: %+v", r.Job)
				case step.Move == Wait && r.Hold != nil && r.chance():
					r.do(Approved{})
				case step.Move == Judge:
					r.do(judged(rapid.SampledFrom([]abi.Action{abi.Allow, abi.Hold, abi.Block}).Draw(t, "verdict")))
				case step.Move == Wait:
					r.now = step.Until
				case step.Move == Record:
					r.do(step.Fact)
				case rapid.IntRange(0, 9).Draw(t, "GitHub") == 9:
					r.fail()
				case step.Move == Acknowledge:
					r.do(Acknowledged{})
				case step.Move == Work:
					r.work()
				case step.Move == Post:
					r.post()
				case r.posts > 0:
					r.do(WriteLanded{})
				default:
					r.do(r.AfterAbsence(r.now))
				}
			}
			if r.pays > 1 || r.posts > 1 || (r.State() == Published && r.posts == 0) {
				t.Fatalf("%s after %d payments and %d posts: %v", r.State(), r.pays, r.posts, r.events)
			}
			stored, err := json.Marshal(r.events)
			expect.NoError(t, err)
			var events []Event
			expect.NoError(t, json.Unmarshal(stored, &events))
			recovered, err := Fold(1, events)
			expect.NoError(t, err)
			expect.Equal(t, "the recovered job", recovered, r.Job)
		}
	})
}

func TestUnknownEventIsRefused(t *testing.T) {
	expect.Error(t, json.Unmarshal([]byte(`{"kind":"teleported","fact":{}}`), new(Event)), "newer minion")
}
