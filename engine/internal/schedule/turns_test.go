package schedule

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/expect"
)

func asked(repository, requester int64) start {
	return start{job: &job.Job{Spec: job.Spec{Request: request.Request{Repository: request.Repository{ID: repository}, Requester: request.Account{ID: requester}}}}}
}

func TestNeitherABusyRepositoryNorABusyPersonKeepsOthersWaiting(t *testing.T) {
	for name, busy := range map[string]func(i int64) start{
		"one person in one repository":    func(int64) start { return asked(1, 1) },
		"one person in many repositories": func(i int64) start { return asked(10+i, 1) },
		"many people in one repository":   func(i int64) start { return asked(1, 10+i) },
	} {
		var waiting []start
		for i := range int64(100) {
			waiting = append(waiting, busy(i))
		}
		waiting = append(waiting, asked(2, 2))
		var order turns
		for range 4 {
			_, waiting = order.take(waiting)
		}
		expect.Equal(t, name+": the newcomer still waits", waiting[len(waiting)-1].job.Request.Requester.ID == 2, false)
	}
}

func TestNobodyStarves(t *testing.T) {
	expect.Seeded(t)
	rapid.Check(t, func(t *rapid.T) {
		const kinds = 3
		anyone := func() start {
			return asked(rapid.Int64Range(1, kinds).Draw(t, "repository"), rapid.Int64Range(1, kinds).Draw(t, "requester"))
		}
		var order turns
		for range rapid.IntRange(0, 30).Draw(t, "earlier") {
			order.take([]start{anyone(), anyone()})
		}
		waiting := []start{anyone()}
		oldest := waiting[0]
		for range 2 * kinds * kinds {
			var next start
			if next, waiting = order.take(append(waiting, anyone(), anyone())); next.job == oldest.job {
				return
			}
		}
		t.Fatal("the oldest job never had its turn")
	})
}
