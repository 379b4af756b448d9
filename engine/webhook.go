package engine

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/intake"
)

const (
	// minWebhookSecret is also the shortest that the secret scan takes for one.
	minWebhookSecret      = 12
	maxWebhookConnections = 64
)

func readWebhookSecret(ctx context.Context, c *config.Config) (string, error) {
	secret, err := c.Webhook.Secret.Read(ctx)
	if err == nil && len(secret) < minWebhookSecret {
		err = fmt.Errorf("webhook.secret has under %d characters; `openssl rand -hex 32` makes a good one", minWebhookSecret)
	}
	return secret, err
}

// listenForHints serves the webhook, if there is one, until stop is called. ended is told why its server returned.
func (e *Engine) listenForHints(ctx context.Context, in *intake.Intake, ended func(error)) (stop func(), err error) {
	if e.config.Webhook.Listen == "" {
		return func() {}, nil
	}
	secret, err := readWebhookSecret(ctx, e.config)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", e.config.Webhook.Listen)
	if err != nil {
		return nil, fmt.Errorf("webhook.listen: %w; choose another address", err)
	}
	server := &http.Server{
		Handler: in.Webhook(secret), ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	go func() { ended(server.Serve(netutil.LimitListener(listener, maxWebhookConnections))) }()
	e.log.Info("listening for hints", "url", "http://"+listener.Addr().String()+intake.WebhookRoute)
	return func() { server.Close() }, nil
}
