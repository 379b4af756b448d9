package executor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/broker"
	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/sandbox"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/internal/tools"
)

const preflightTimeout = 90 * time.Second

var errPreflightTimeout = fmt.Errorf("the CLI did not finish within %s", preflightTimeout)

// ask returns what a CLI prints for a command that needs no model.
func (l *Local) ask(ctx context.Context, p modelapi.Provider, command agent.Command) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, preflightTimeout, errPreflightTimeout)
	defer cancel()
	spec, err := l.spec(p, command)
	if err != nil {
		return nil, err
	}
	var printed bytes.Buffer
	output := &lineWriter{line: func(line []byte) { printed.Write(line) }, overflow: cancel}
	if err := l.run(ctx, spec, http.NotFoundHandler(), output); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	output.flush()
	return printed.Bytes(), nil
}

// explain names all the options that a CLI lacks, if it does. Its own complaint names only the first.
func (l *Local) explain(ctx context.Context, p modelapi.Provider, failure error) error {
	help, _ := l.ask(ctx, p, agent.For(p).Help()) // the failure says enough
	if lacking := agent.Lacking(agent.For(p), string(help)); lacking != nil {
		return fmt.Errorf("%s lacks %s, which minion needs; %s", l.clis[p].Path, strings.Join(lacking, ", "), tools.Remedy(p))
	}
	return failure
}

func (l *Local) listModels(ctx context.Context, p modelapi.Provider) ([]byte, error) {
	return l.ask(ctx, p, agent.For(p).ListModels())
}

// canListModels is the cheapest attempt that starts all of a CLI.
func canListModels(ctx context.Context, p modelapi.Provider) func(*Local) error {
	return func(l *Local) error {
		_, err := l.listModels(ctx, p)
		return err
	}
}

// Models asks a CLI for its catalogue.
func (l *Local) Models(ctx context.Context, p modelapi.Provider) (agent.Catalogue, error) {
	listing, err := l.listModels(ctx, p)
	if err != nil {
		if tight := l.blameLimits(ctx, p, canListModels(ctx, p)); tight != nil {
			return nil, tight
		}
		return nil, l.explain(ctx, p, fmt.Errorf("list the models of %s: %w", l.clis[p].Path, err))
	}
	catalogue, err := agent.For(p).ParseModels(listing)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; correct %s.command, or remove it and run `minion tools install %[3]s`", l.clis[p].Path, err, p)
	}
	return catalogue, nil
}

// Preflight proves that a CLI can run Git in a checkout and give a structured
// answer, and settles whether its own sandbox is used. Both CLIs report success
// when every command fails, so nothing less is proof. It returns why that
// sandbox is off, if it is.
func (l *Local) Preflight(ctx context.Context, model job.Model, upstream broker.Upstream, change *source.Change) (innerOff string, err error) {
	p := model.Provider
	cli := l.clis[p]
	attempt := func(l *Local) error { return l.probe(ctx, change, Call{Model: model}, upstream, "") }
	innerOff = `sandbox.inner is "off"`
	var innerTight error
	if l.settings.Inner != config.InnerOff {
		cli.innerSandbox = true
		err := attempt(l)
		if err == nil {
			return "", nil
		}
		innerTight = l.blameLimits(ctx, p, attempt)
		if l.settings.Inner == config.InnerOn {
			broken := fmt.Errorf(`%s does not work with its own sandbox on: %w; mend that, or set sandbox.inner = "auto"`, p, err)
			return "", cmp.Or(innerTight, broken)
		}
		innerOff = text.Line(cmp.Or(innerTight, err).Error(), 300)
	}
	cli.innerSandbox = false
	if err = attempt(l); err == nil {
		return innerOff, nil
	}
	if innerTight != nil {
		return "", innerTight
	}
	if tight := l.blameLimits(ctx, p, attempt); tight != nil {
		return "", tight
	}
	return "", l.explain(ctx, p, fmt.Errorf("%s does not work in the sandbox: %w; %s", cli.Path, err, tools.Remedy(p)))
}

// PreflightLogin proves that a CLI's own sandbox works, and hides a login and
// the broker from commands.
func (l *Local) PreflightLogin(ctx context.Context, model job.Model, change *source.Change) error {
	escape := fmt.Sprintf("no_proxy='*' git ls-remote http://%s%s 2>/dev/null; cat %s 2>/dev/null || ", sandbox.Address, broker.CommandPath, decoyPath(agent.For(model.Provider)))
	attempt := func(l *Local) error {
		return l.probe(ctx, change, Call{Model: model, decoy: true}, broker.Upstream{Provider: model.Provider}, escape)
	}
	err := attempt(l)
	if err == nil {
		return nil
	}
	if tight := l.blameLimits(ctx, model.Provider, attempt); tight != nil {
		return tight
	}
	return fmt.Errorf("%s's own sandbox must hide a login from the model, and does not: %w; mend that (Claude's needs socat), or use an API key", model.Provider, err)
}

func decoyPath(cli agent.CLI) string { return cli.Login().Folder + "/decoy" }

// probe has the CLI run a command that starts with prefix and ends in Git.
func (l *Local) probe(ctx context.Context, change *source.Change, call Call, upstream broker.Upstream, prefix string) (err error) {
	const (
		schema = `{"type":"object","properties":{"done":{"type":"boolean"}},"required":["done"],"additionalProperties":false}`
		answer = `{"done":true}`
	)
	w, err := l.open(ctx, change, false)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	ctx, cancel := context.WithTimeoutCause(ctx, preflightTimeout, errPreflightTimeout)
	defer cancel()
	probe := broker.NewProbe(upstream, call.Model.Name, prefix+"git -C "+source.CheckoutPath+" log -1 --format=%H", answer)
	call.Prompt, call.Schema, call.Broker, call.Event = "This is a preflight.", json.RawMessage(schema), probe, func(agent.Event) {}
	outcome, err := w.Call(ctx, call)
	if err == nil && string(outcome.Answer) != answer {
		err = fmt.Errorf("the answer did not come back: %s", text.Line(outcome.Failure, 400))
	}
	if ran := probe.Expect(w.change.Head); ran != nil && (err == nil || !errors.Is(ran, broker.ErrUnasked)) {
		return ran
	}
	return err
}
