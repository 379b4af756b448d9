// Package modelapi names the model providers and speaks the server side of
// their inference APIs: OpenAI's Responses and Anthropic's Messages.
package modelapi

import "fmt"

// A Provider is an AI CLI together with the API that it calls.
type Provider string

// The supported providers.
const (
	Codex  Provider = "codex"
	Claude Provider = "claude"
)

// Providers lists every provider.
var Providers = []Provider{Codex, Claude}

// ParseProvider checks a provider's name.
func ParseProvider(name string) (Provider, error) {
	if p := Provider(name); p == Codex || p == Claude {
		return p, nil
	}
	return "", fmt.Errorf("%q is not a provider; use %q or %q", name, Codex, Claude)
}

// Route is the path of the provider's inference call.
func (p Provider) Route() string {
	if p == Claude {
		return "/v1/messages"
	}
	return "/v1/responses"
}

// KeyVariables lists the environment variables that usually hold the
// provider's API key, most specific first.
func (p Provider) KeyVariables() []string {
	if p == Claude {
		return []string{"ANTHROPIC_API_KEY"}
	}
	return []string{"CODEX_API_KEY", "OPENAI_API_KEY"}
}
