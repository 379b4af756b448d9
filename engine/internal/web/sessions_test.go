package web

import (
	"fmt"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/roster"
	"github.com/minion-appliance/minion/internal/expect"
)

func TestPeopleCannotUseUpTheSessions(t *testing.T) {
	var all sessions
	now := time.Now()
	administrator := all.begin(newSession("admin", roster.Person{}, now))
	var last string
	for id := range int64(peopleSessions + 10) {
		last = all.begin(newSession("someone", roster.Person{GitHub: request.Account{ID: id + 1}}, now.Add(time.Duration(id+1))))
	}
	expect.Equal(t, "sessions", len(all.all), peopleSessions+1)
	expect.Equal(t, "the administrator's, the newest, and an expired one",
		[]bool{all.find(administrator, now) != nil, all.find(last, now) != nil, all.find(administrator, now.Add(sessionLife)) != nil}, []bool{true, true, false})
}

func TestAFloodOfNamesDoesNotRefillAnAdministratorsTries(t *testing.T) {
	d, now := newDoor(map[string]string{"admin": ""}), time.Now()
	allowed := 0
	for i := range 20_000 {
		if _, ok := d.spend(now, fmt.Sprint("address ", i), []string{"name admin", fmt.Sprint("name ", i)}[min(1, i%1000)]); ok && i%1000 == 0 {
			allowed++
		}
	}
	expect.Equal(t, "tries", allowed, failureBurst)
}
