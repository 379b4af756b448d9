package roster

import (
	"errors"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/vfs"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/store"
)

func TestHistoryIsBoundedAndRevisionsGoOn(t *testing.T) {
	var small, large Edited
	long := strings.Repeat("x", maxHistoryBytes/4)
	for range maxHistory + 5 {
		small.record("admin", "edited", nil)
		large.record("admin", "edited", []Value{{Key: "instructions.fix", New: long}})
	}
	expect.Equal(t, "changes kept", []int{len(small.History), len(large.History)}, []int{maxHistory, 5})
	expect.Equal(t, "revisions", []int{small.Revision(), large.Revision()}, []int{maxHistory + 5, maxHistory + 5})
}

func TestLinkingKeepsTheGitHubAccountsChoices(t *testing.T) {
	s, err := store.OpenOn(vfs.NewMem(), "/store")
	expect.NoError(t, err)
	defer s.Close()
	people := NewPeople(s)
	onGitHub, onGitLab := Person{GitHub: request.Account{ID: 7}}, Person{GitLab: Subject{Issuer: "i", ID: "7"}}
	choose := func(who Person, model string) error {
		return people.Change(who, func(p *Person) error {
			p.Choices.Main = job.Model{Name: model}
			return nil
		})
	}
	expect.NoError(t, errors.Join(choose(onGitHub, "kept"), choose(onGitLab, "dropped"), people.Link(onGitLab, onGitHub)))
	linked, err := people.Find(onGitHub)
	expect.NoError(t, err)
	expect.Equal(t, "the model", linked.Choices.Main.Name, "kept")
}
