package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// ErrUnconfirmed marks a result of [Upstream.Verify] that is only a warning: calls may still work.
var ErrUnconfirmed = errors.New("only a call will show whether it works")

// Verify asks the provider for its list of models, which is free. That shows
// whether it accepts the key, and offers these models to it.
func (u Upstream) Verify(ctx context.Context, transport http.RoundTripper, models []string) error {
	r, err := u.request(ctx, http.MethodGet, "/v1/models", nil)
	if err != nil {
		return err
	}
	resp, err := transport.RoundTrip(r)
	if err != nil {
		return fmt.Errorf("cannot reach %s: %w; check the network and %s.base_url", u.BaseURL, err, u.Section)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxEventBytes)) // a part of the list proves nothing, below
	switch resp.StatusCode {
	case http.StatusOK:
		if missing := unlisted(body, models); len(missing) > 0 {
			return fmt.Errorf("%s accepts the key, but does not list %s for it; %w",
				u.BaseURL, strings.Join(missing, " or "), ErrUnconfirmed)
		}
		return nil
	case http.StatusUnauthorized:
		return fmt.Errorf("%s refuses the key (401); put a valid one in %s.api_key_file", u.BaseURL, u.Section)
	case http.StatusNotFound, http.StatusMethodNotAllowed:
		return fmt.Errorf("%s has no list of models (%d), so the key and %s.base_url are not checked; %w",
			u.BaseURL, resp.StatusCode, u.Section, ErrUnconfirmed)
	}
	return fmt.Errorf("%s does not list its models: %s; check the account, and api_key_file, base_url and headers under [%s]",
		u.BaseURL, parseFailure(resp.StatusCode, body).describe(u.Key), u.Section)
}

// unlisted returns the models that a complete list leaves out.
func unlisted(list []byte, models []string) (missing []string) {
	ids := gjson.GetBytes(list, "data.#.id").Array()
	if len(ids) == 0 || !gjson.ValidBytes(list) || gjson.GetBytes(list, "has_more").Bool() {
		return nil
	}
	for _, model := range models {
		name, _, _ := strings.Cut(model, "[") // Claude's suffix for a long context
		// An alias is listed with its date, and an Ollama model with its tag.
		listed := slices.ContainsFunc(ids, func(id gjson.Result) bool {
			return id.Str == name || strings.HasPrefix(id.Str, name+"-20") || strings.HasPrefix(id.Str, name+":")
		})
		if !listed {
			missing = append(missing, model)
		}
	}
	return missing
}
