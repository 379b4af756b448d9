package job

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// An Event is a fact and its time. It is stored as {"at":…, "kind":…, "fact":{…}}.
type Event struct {
	At   time.Time
	Fact Fact
}

// A Fact is something that happened to a job, or is about to.
type Fact interface {
	// String says it for an operator.
	String() string
	// apply changes j, or says why the fact cannot follow.
	apply(j *Job, at time.Time) error
}

type (
	// Accepted is every job's first fact.
	Accepted struct {
		Spec Spec `json:"spec"`
		// Admission is nil for a request that was refused before any policy was asked.
		Admission *Admission `json:"admission,omitempty"`
	}
	// Acknowledged says that the source has no answer yet, and has been given its 👀 if GitHub allowed that.
	Acknowledged struct {
		// Failure says why there is no reaction.
		Failure string `json:"failure,omitempty"`
	}
	// Started says that the job has an executor.
	Started struct {
		Executor string `json:"executor,omitempty"` // empty for this host
	}
	// Deferred puts the next step off after a fault.
	Deferred struct {
		Class FaultClass `json:"class"`
		Cause string     `json:"cause"`
		Until time.Time  `json:"until"`
		// Imposed says that the other side asked for the wait.
		Imposed bool `json:"imposed,omitempty"`
	}
	// Recovered says that a new process has taken the job over. Whatever ran
	// has gone, and the operator may have mended a fault, so no wait of our own remains.
	Recovered struct{}
	// Retried says that a new process begins its first step for the job. If no
	// other fact follows, that step may be what has killed the process.
	Retried struct{}

	// CallOpened is the intent to pay for a call.
	CallOpened struct {
		Role  Role  `json:"role"`
		Model Model `json:"model"`
	}
	// Metered adds one response to the open call.
	Metered struct {
		Usage modelapi.Usage `json:"usage"`
	}
	// CallClosed says that the call's sandbox has ended.
	CallClosed struct {
		Unpaid bool `json:"unpaid"`
	}
	// ResultSaved keeps the work, so that it is never paid for again.
	ResultSaved struct {
		Result Result `json:"result"`
	}

	// WriteIssued is the intent to post. This fact and the next three are about [Job.Write].
	WriteIssued struct {
		HasFallback bool `json:"has_fallback,omitempty"` // see [Write]
	}
	// WriteRejected says that GitHub certainly did not take the post; or, if
	// Invalid, that it answered 422.
	WriteRejected struct {
		Invalid bool   `json:"invalid"`
		Cause   string `json:"cause"`
	}
	// WriteLanded says that the post is on GitHub.
	WriteLanded struct {
		URL string `json:"url"`
	}
	// WriteMissing says that the post was not there when the grace ran out.
	WriteMissing struct{}
	// ReplyWaived gives up on the fixed reply.
	ReplyWaived struct {
		Cause string `json:"cause"`
	}

	// StopRequested fences further calls and the result's write.
	StopRequested struct{ Person }
	// Ended is the job's outcome. The first one stands.
	Ended struct {
		Reason Reason `json:"reason"`
		// Note is added to the fixed reply. Detail is for the operator alone.
		Note   string `json:"note,omitempty"`
		Detail string `json:"detail,omitempty"`
		// Excerpt is untrusted text that shows the cause, such as the output of a check.
		Excerpt string `json:"excerpt,omitempty"`
		// Unverified says that the job's sandbox was not seen to end.
		Unverified bool `json:"unverified,omitempty"`
	}
)

// kinds names the facts in the store.
var kinds = map[string]Fact{
	"accepted": Accepted{}, "acknowledged": Acknowledged{}, "started": Started{}, "deferred": Deferred{}, "recovered": Recovered{},
	"call_opened": CallOpened{}, "metered": Metered{}, "call_closed": CallClosed{}, "result_saved": ResultSaved{},
	"write_issued": WriteIssued{}, "write_rejected": WriteRejected{}, "write_landed": WriteLanded{}, "write_missing": WriteMissing{},
	"reply_waived": ReplyWaived{}, "stop_requested": StopRequested{}, "ended": Ended{}, "judged": Judged{}, "approved": Approved{},
	"restored": Restored{}, "reissued": Reissued{}, "looked_up": LookedUp{}, "task_saved": TaskSaved{}, "retried": Retried{},
}

// Kind is the name of the event's fact.
func (e Event) Kind() string {
	for kind, example := range kinds {
		if reflect.TypeOf(example) == reflect.TypeOf(e.Fact) {
			return kind
		}
	}
	panic(fmt.Sprintf("job: %T is not in kinds", e.Fact))
}

type storedEvent[F any] struct {
	At   time.Time `json:"at"`
	Kind string    `json:"kind"`
	Fact F         `json:"fact"`
}

// MarshalJSON gives the stored form.
func (e Event) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedEvent[Fact]{e.At, e.Kind(), e.Fact})
}

// UnmarshalJSON reads the stored form.
func (e *Event) UnmarshalJSON(data []byte) error {
	var stored storedEvent[json.RawMessage]
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	example, known := kinds[stored.Kind]
	if !known {
		return fmt.Errorf("the event %q is unknown; use the newer minion that wrote it", stored.Kind)
	}
	fact := reflect.New(reflect.TypeOf(example))
	err := json.Unmarshal(stored.Fact, fact.Interface())
	e.At, e.Fact = stored.At, fact.Elem().Interface().(Fact)
	return err
}

func (f Accepted) String() string {
	r := f.Spec.Request
	said := fmt.Sprintf("accepted: %s of %s for %s", r.Command, request.Name(r.Repository.Name, r.Thread.Number), r.Requester.Login)
	if f.Admission != nil && f.Admission.Verdict().Answer.Action == abi.Hold {
		said += "; " + f.Admission.Verdict().String()
	}
	return said
}

func (f Started) String() string {
	if f.Executor != "" {
		return "preparing the checkout on " + f.Executor
	}
	return "preparing the checkout"
}

func (f Deferred) String() string {
	return fmt.Sprintf("waiting until %s: %s", f.Until.UTC().Format(time.RFC3339), f.Cause)
}

func (f CallOpened) String() string {
	return fmt.Sprintf("%s call: %s, %s %s", f.Role, f.Model.Provider, f.Model.Name, f.Model.Effort)
}

func (f Metered) String() string {
	switch {
	case f.Usage.Reported && f.Usage.Incomplete:
		return fmt.Sprintf("at least %d tokens; the CLI did not report them all", f.Usage.Total())
	case f.Usage.Reported:
		return fmt.Sprintf("%d tokens, as the CLI reports", f.Usage.Total())
	case f.Usage.Incomplete:
		return fmt.Sprintf("about %d tokens; the provider gave no count", f.Usage.Total())
	}
	return fmt.Sprintf("%d tokens", f.Usage.Total())
}

func (f CallClosed) String() string {
	if f.Unpaid {
		return "call ended, unpaid"
	}
	return "call ended"
}

func (f ResultSaved) String() string {
	if patch := f.Result.Patch; patch != nil {
		return "result saved: " + text.Count(len(patch.Net()), "changed file")
	}
	if len(f.Result.Findings) == 0 {
		return "result saved"
	}
	return "result saved: " + text.Count(len(f.Result.Findings), "finding")
}

func (f Ended) String() string {
	parts := []string{fmt.Sprintf("%s (%s)", f.Reason.State(), f.Reason), f.Note, f.Detail}
	if strings.Contains(f.Detail, f.Note) {
		parts[1] = ""
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

func (f Acknowledged) String() string {
	if f.Failure != "" {
		return "going on without a reaction: " + f.Failure
	}
	return "reacted with 👀"
}

func (Retried) String() string         { return "going on in a new process" }
func (Recovered) String() string       { return "taken over after a restart" }
func (WriteIssued) String() string     { return "posting" }
func (f WriteRejected) String() string { return "GitHub rejected the post: " + f.Cause }
func (f WriteLanded) String() string   { return "posted " + f.URL }
func (WriteMissing) String() string    { return "the post did not appear within the grace" }
func (f ReplyWaived) String() string   { return "no reply: " + f.Cause }
func (f StopRequested) String() string { return f.did("stop requested") }
