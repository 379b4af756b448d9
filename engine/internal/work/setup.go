package work

import (
	"context"
	"fmt"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/broker"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/text"
)

// setUp fetches a fix's dependencies, before any model has touched a file.
func (b bench) setUp(ctx context.Context) error {
	for _, server := range b.job.Servers {
		if err := b.HasProgram(ctx, server.Command[0]); err != nil {
			return job.Fail(job.SetupFailed, "the MCP server %s: %w", server.Name, err)
		}
	}
	terms := b.job.Fix
	if terms == nil {
		return nil
	}
	for _, check := range terms.Checks { // no revision could mend that
		if err := b.HasProgram(ctx, check.Command[0]); err != nil {
			return job.Fail(job.SetupFailed, "the check %s: %w", check.ID, err)
		}
	}
	if terms.Setup == nil {
		return nil
	}
	b.Note("check", "setup: "+strings.Join(terms.Setup.Command, " "))
	outcome, err := b.Setup(ctx, *terms.Setup, broker.Tunnel{Hosts: terms.AllowHosts, Refused: func(target string) {
		b.Note("notice", "setup was refused "+text.Line(target, 300)+"; if it needs HTTPS there, add that host and port to allow_hosts")
	}})
	if err != nil || outcome.Failure == "" {
		return err
	}
	b.Note("check_failed", fmt.Sprintf("setup failed: %s\n%s", outcome.Failure, outcome.Excerpt()))
	fault := job.Refuse(job.SetupFailed, "the setup command failed: %s", outcome.Failure)
	fault.Excerpt = outcome.Excerpt()
	return fault
}
