package request

import (
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
)

func TestRespond(t *testing.T) {
	owners, listed := []Account{{77, "acme"}}, []Pinned{{ID: 1, OwnerID: 88, Name: "other/listed"}}
	toListed := func(i *Invitation) { i.RepositoryID, i.Name, i.Owner = 1, "other/listed", Account{88, "Other"} }
	for name, c := range map[string]struct {
		change func(*Invitation)
		want   Response
	}{
		"a pinned owner's":           {func(*Invitation) {}, Register},
		"to nobody in particular":    {func(i *Invitation) { i.Invitee = "" }, Register},
		"a renamed owner's":          {func(i *Invitation) { i.Name, i.Owner.Login = "new/r", "new" }, Register},
		"read-only":                  {func(i *Invitation) { i.Role = "triage" }, Accept},
		"expired":                    {func(i *Invitation) { i.Expired = true }, Leave},
		"for another":                {func(i *Invitation) { i.Invitee = "someone" }, Leave},
		"an unknown role":            {func(i *Invitation) { i.Role = "owner" }, Leave},
		"a name of another owner":    {func(i *Invitation) { i.Name = "evil/r" }, Leave},
		"a name that is a path":      {func(i *Invitation) { i.Name = "acme/.." }, Leave},
		"the login with another ID":  {func(i *Invitation) { i.Owner.ID = 5 }, Leave},
		"a stranger's":               {func(i *Invitation) { i.Name, i.Owner = "x/r", Account{5, "x"} }, Decline},
		"listed":                     {toListed, Accept},
		"listed and read-only":       {func(i *Invitation) { toListed(i); i.Role = "read" }, Leave},
		"a listed name, another ID":  {func(i *Invitation) { toListed(i); i.RepositoryID = 2 }, Leave},
		"listed, moved to the owner": {func(i *Invitation) { i.RepositoryID = 1 }, Leave},
		"beside a listed one":        {func(i *Invitation) { toListed(i); i.RepositoryID, i.Name = 2, "other/r" }, Leave},
	} {
		i := Invitation{ID: 9, RepositoryID: 3, Name: "acme/r", Owner: owners[0], Invitee: "Bot", Role: "write"}
		c.change(&i)
		got, _ := i.Respond("bot", owners, listed)
		expect.Equal(t, name, got, c.want)
	}
}
