package rehearsal

import (
	"fmt"

	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/signin"
)

func (r *Rehearsal) people() (all []signin.Person) {
	r.Hub.Change(func() {
		for _, u := range []*hub.User{r.Writer, r.Reader, r.Stranger} {
			all = append(all, signin.Person{ID: u.ID, Login: u.Login, Token: u.Token})
		}
	})
	return all
}

// Dashboard returns the sections that add one to the configuration, with the
// administrator "admin" and both simulated providers.
func (r *Rehearsal) Dashboard(listen, passwordHash string) string {
	client := fmt.Sprintf("client_id = %q, client_secret = %q", signin.ClientID, signin.ClientSecret)
	return fmt.Sprintf("\n[admin]\nlisten = %s\nadministrators = [{ username = \"admin\", password_hash = %q }]\ngithub_oauth = { %s }\ngitlab_oauth = { %[3]s, base_url = %q }\n",
		quote(listen), passwordHash, client, r.SignIn.URL+signin.GitLabPath)
}
