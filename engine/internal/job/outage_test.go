package job

import (
	"errors"
	"testing"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
)

func TestOutageLongerThanTheRuntimeEndsNoJob(t *testing.T) {
	began := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	down := Job{}.After(Retry(ProviderDown, errors.New("503")), began)
	var events []Event
	for _, fact := range []Fact{
		Accepted{Spec: Spec{Limits: Limits{Runtime: time.Hour}}}, Acknowledged{}, Started{}, CallOpened{}, CallClosed{Unpaid: true}, down,
	} {
		events = append(events, Event{At: began, Fact: fact})
	}
	j, err := Fold(1, events)
	expect.NoError(t, err)
	expect.Equal(t, "after five hours", j.Next(began.Add(5*time.Hour)).Move, Work)
	expect.Equal(t, "after a day", j.Next(began.Add(MaxQueueWait)).Fact, Fact(Ended{Reason: WaitedTooLong, Detail: "503"}))
}
