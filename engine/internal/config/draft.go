package config

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// A Draft is the content of a first configuration.
type Draft struct {
	BotLogin           string
	StartAt            time.Time
	APIURL             string
	Main               modelapi.Provider
	TokenFile, KeyFile string // empty to use the environment
	Repositories       []request.Repository
	Fix, Login         bool
	Actors             []request.Account
}

// TOML writes the draft out, with comments for whoever edits it next.
func (d Draft) TOML() []byte {
	account := secretLine("api_key_file", d.KeyFile, d.Main.KeyVariables()[0]) + "\n\n[budget]\njob_tokens = 5_000_000 # cache reads count a tenth"
	if d.Login {
		account = `auth = "login" # see docs/logins.md`
	}
	tokenVariable := (&loader{}).github(fileGitHub{APIURL: d.APIURL}).Token.Variables()[0]
	var out bytes.Buffer
	fmt.Fprintf(&out, `# docs/configuration.md explains every key. Run "minion check" after a change.
bot_login = %s
state_dir = "var"
start_at = %s # a new store answers nothing older
main = %q
max_concurrent_jobs = 2

[github]
api_url = %s
%s

[%[3]s]
%[6]s
`, quote(d.BotLogin), d.StartAt.UTC().Format(time.RFC3339), d.Main, quote(d.APIURL),
		secretLine("token_file", d.TokenFile, tokenVariable), account)

	actions := `"review", "audit"`
	if d.Fix {
		actions += `, "fix", "address", "deliver"`
	}
	var logins, pins []string
	for _, actor := range d.Actors {
		logins, pins = append(logins, quote(actor.Login)), append(pins, fmt.Sprintf("%s = %d", quote(actor.Login), actor.ID))
	}
	for _, r := range d.Repositories {
		fmt.Fprintf(&out, "\n[[repositories]]\nname = %s\nid = %d\nowner_id = %d\nactions = [%s]\n", quote(r.Name), r.ID, r.OwnerID, actions)
		if len(d.Actors) > 0 {
			fmt.Fprintf(&out, "allowed_actors = [%s]\nallowed_actor_ids = { %s }\n", strings.Join(logins, ", "), strings.Join(pins, ", "))
		}
	}
	return out.Bytes()
}

func secretLine(key, file, variable string) string {
	if file == "" {
		return fmt.Sprintf("# %s is not set, so the environment is used: %s", key, variable)
	}
	return key + " = " + quote(file)
}

// quote gives a TOML string. JSON's escapes are a subset of TOML's; Go's are not.
func quote(s string) string {
	quoted, _ := json.Marshal(s) // a string always encodes
	return string(quoted)
}
