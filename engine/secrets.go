package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/job"
)

// secrets returns those that are set. Anything short is a placeholder for an
// endpoint that takes no key, such as "ollama".
func (p *parts) secrets(ctx context.Context) (secrets []string) {
	if p.hub != nil {
		token, _ := p.hub.Token(ctx)
		secrets = append(secrets, token)
	}
	for _, worker := range p.config.Remote.Workers {
		token, _ := worker.Token.Read(ctx)
		secrets = append(secrets, token)
	}
	for _, secret := range append(p.config.Admin.Secrets(), p.config.Webhook.Secret) {
		value, _ := secret.Read(ctx)
		secrets = append(secrets, value)
	}
	secrets = append(secrets, p.accounts.secrets(ctx)...)
	return slices.DeleteFunc(secrets, func(secret string) bool { return len(secret) < 12 })
}

func (p *parts) keepSecrets(ctx context.Context) (string, error) {
	secrets := p.secrets(ctx)
	for name, command := range p.config.Commands {
		if servers, _ := json.Marshal(command.Servers); job.Secretless(string(servers), secrets) != nil { // strings always encode
			return "", fmt.Errorf("commands.%s.mcp_servers holds a token or key, which the model could read; remove it", name)
		}
	}
	for _, variable := range p.config.Sandbox.Env {
		if slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(variable, secret) }) {
			name, _, _ := strings.Cut(variable, "=")
			return "", fmt.Errorf("sandbox.env.%s holds a token or key, which the model could read; remove it", name)
		}
	}
	return "no sandbox sees the configuration, the state or a secret", p.executor.Conceals(p.config.PrivatePaths())
}
