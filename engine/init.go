package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/internal/disk"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// A Plan is what [Init] needs to know.
type Plan struct {
	// File is the configuration to write; empty for the default.
	File string
	// APIURL is GitHub's; empty for github.com.
	APIURL string
	// BotLogin, if set, must be the token's account.
	BotLogin string
	// Repositories are given as owner/name, or by their URL.
	Repositories []string
	// Actors, if any, are the only logins that may ask.
	Actors []string
	// Fork has the bot fork each repository and turn the fork's Actions off, and enables the commands that push.
	Fork bool
	// Login has the provider use a saved login, and no key.
	Login bool
	// Provider is "codex" or "claude"; empty for Codex.
	Provider string
	// Each secret is a file to name, or else a value to save beside the
	// configuration. With neither, it is left to the environment.
	TokenFile, Token string
	KeyFile, Key     string
}

// Target is the file that Init would write. It fails if that exists.
func (p Plan) Target() (string, error) {
	file, err := p.File, error(nil)
	if file == "" {
		file, err = config.UserFile()
	}
	if err == nil {
		file, err = filepath.Abs(file)
	}
	if err == nil {
		err = mustBeNew(file)
	}
	return file, setup(err)
}

func mustBeNew(file string) error {
	if _, err := os.Lstat(file); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, fmt.Errorf("%s exists already; edit it, move it away, or pass --config with another folder", file))
	}
	return nil
}

// Init looks up the bot and the numeric IDs, and writes a configuration that
// starts now. It replaces no file, and returns the one that it wrote.
func Init(ctx context.Context, plan Plan) (string, error) {
	file, err := plan.Target()
	if err != nil {
		return "", err
	}
	provider, err := modelapi.ParseProvider(cmp.Or(plan.Provider, string(modelapi.Codex)))
	if err != nil {
		return "", setup(err)
	}
	draft := config.Draft{BotLogin: "unknown", StartAt: time.Now(), APIURL: cmp.Or(plan.APIURL, config.DefaultAPIURL), Main: provider, Fix: plan.Fork, Login: plan.Login}
	files := map[string]string{} // to be written
	for _, secret := range []struct {
		name, file, value string
		key               *string
	}{{"github-token", plan.TokenFile, plan.Token, &draft.TokenFile}, {string(provider) + "-key", plan.KeyFile, plan.Key, &draft.KeyFile}} {
		if saved := filepath.Join(filepath.Dir(file), secret.name); secret.file != "" {
			*secret.key, err = filepath.Abs(secret.file)
		} else if secret.value != "" {
			*secret.key, files[saved], err = secret.name, secret.value+"\n", mustBeNew(saved)
		}
		if err != nil {
			return "", setup(err)
		}
	}
	if err := lookUp(ctx, plan, file, &draft); err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return "", setup(fmt.Errorf("%w; pass --config with a folder that you can write", err))
	}
	for path, content := range files {
		if err := disk.Replace(path, []byte(content)); err != nil {
			return "", err
		}
	}
	return file, disk.Replace(file, draft.TOML())
}

// lookUp fills in what GitHub knows. It signs in by way of the draft, and so
// finds the token just as the service will.
func lookUp(ctx context.Context, plan Plan, file string, draft *config.Draft) error {
	c, err := config.Parse(file, draft.TOML())
	if err != nil {
		return setup(fmt.Errorf("%q is not the URL of a GitHub API; for Enterprise Server give https://HOST/api/v3/", draft.APIURL))
	}
	if plan.KeyFile != "" {
		if _, err := c.Main.Account.Key.Read(ctx); err != nil {
			return setup(err)
		}
	}
	token := strings.TrimSpace(plan.Token)
	if token == "" || plan.TokenFile != "" {
		if token, err = c.GitHub.Token.Read(ctx); err != nil && plan.TokenFile == "" {
			return setup(fmt.Errorf("no GitHub token was found; pass --token-file, or set %s", c.GitHub.Token.Variables()[0]))
		} else if err != nil {
			return setup(err)
		}
	}
	hub, err := forge.New(c.GitHub.APIURL, http.DefaultTransport, func(context.Context) (string, error) { return token, nil })
	if err != nil {
		return err
	}
	bot, err := hub.Self(ctx)
	if forge.Status(err) == http.StatusUnauthorized {
		return setup(errors.New("GitHub refuses the token (401); make a classic personal access token for the bot, with the scope repo"))
	} else if err != nil {
		return err
	}
	if want := strings.TrimPrefix(plan.BotLogin, "@"); want != "" && !strings.EqualFold(want, bot.Login) {
		return setup(fmt.Errorf("the token is %s's, not %s's; use the bot account's token", bot.Login, want))
	}
	draft.BotLogin = bot.Login
	var repos []*forge.Repo
	for _, name := range plan.Repositories {
		repo, err := findRepository(ctx, hub, repositoryName(name), bot.Login)
		if _, isGitHubs := errors.AsType[*forge.Error](err); isGitHubs {
			return err
		} else if err != nil {
			return setup(err)
		}
		if !slices.Contains(draft.Repositories, repo.Repository) {
			draft.Repositories, repos = append(draft.Repositories, repo.Repository), append(repos, repo)
		}
	}
	for _, login := range plan.Actors {
		actor, err := hub.Account(ctx, strings.TrimPrefix(login, "@"))
		if forge.IsGone(err) {
			return setup(fmt.Errorf("GitHub has no account %q; check the login", login))
		} else if err != nil {
			return err
		}
		if !slices.Contains(draft.Actors, actor) {
			draft.Actors = append(draft.Actors, actor)
		}
	}
	for i := 0; plan.Fork && i < len(repos); i++ {
		if err := repos[i].MakeFork(ctx); err != nil {
			return fmt.Errorf("fork %s: %w; allow forking in the settings of the repository and of its organisation, or leave out --fork", repos[i].Name, err)
		}
	}
	return nil
}

// repositoryName takes owner/name out of a web or clone URL.
func repositoryName(given string) string {
	if _, rest, isURL := strings.Cut(given, "://"); isURL {
		_, given, _ = strings.Cut(rest, "/")
	} else if _, rest, isSSH := strings.Cut(given, ":"); isSSH {
		given = rest
	}
	return strings.TrimSuffix(strings.TrimSuffix(given, "/"), ".git")
}
