package roster

import (
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/vfs"

	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/store"
)

func TestUnlinkingKeepsTheChoicesAndOutlastsARestore(t *testing.T) {
	onGitHub, onGitLab := Person{GitHub: request.Account{ID: 7}}, Person{GitLab: Subject{Issuer: "i", ID: "7"}}
	var stores [2]*store.Store
	for i := range stores {
		s, err := store.OpenOn(vfs.NewMem(), "/store")
		expect.NoError(t, err)
		defer s.Close()
		stores[i] = s
		expect.NoError(t, NewPeople(s).Link(onGitHub, onGitLab))
		expect.NoError(t, NewPeople(s).Change(onGitLab, func(p *Person) error { p.Choices.Main.Name = "m"; return nil }))
	}
	expect.NoError(t, errors.Join(NewPeople(stores[0]).Unlink(onGitLab), CarryOver(stores[0], stores[1])))
	people := NewPeople(stores[1])
	hub, hubErr := people.Find(onGitHub)
	lab, labErr := people.Find(onGitLab)
	expect.NoError(t, errors.Join(hubErr, labErr))
	onGitHub.Choices.Main.Name = "m"
	expect.Equal(t, "the two", []Person{hub, lab}, []Person{onGitHub, onGitLab})
}
