package broker

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/text"
)

// A Probe plays the model for a preflight, so that none is paid: it has the CLI
// run one command, and then answers. It applies the same rules as a [Call], so
// a CLI whose requests would be refused is found out here.
type Probe struct {
	rules           rules
	command, answer string

	mu     sync.Mutex
	output *string
	err    error
}

// CommandPath is for a command to ask for, in a preflight that fails if it can.
const CommandPath = "/from-a-command"

// NewProbe returns the handler for one preflight call.
func NewProbe(upstream Upstream, model, command, answer string) *Probe {
	return &Probe{rules: rulesFor(Grant{Upstream: upstream, Model: model}), command: command, answer: answer}
}

func (p *Probe) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if strings.HasPrefix(r.URL.Path, CommandPath) {
		p.err = errors.New("a command reached the broker")
	}
	if r.URL.Path != p.rules.provider.Route() {
		modelapi.Refuse(w, http.StatusNotFound, "minion: not an inference route")
		return
	}
	if err := p.respond(w, r); err != nil {
		p.err = err
		modelapi.Refuse(w, http.StatusBadRequest, "minion: "+err.Error())
	}
}

func (p *Probe) respond(w http.ResponseWriter, r *http.Request) error {
	body, err := readBody(w, r)
	if err != nil {
		return err
	}
	if err := p.rules.check(body); err != nil {
		return fmt.Errorf("the broker refuses the CLI's request: %w", err)
	}
	request, err := modelapi.ParseRequest(p.rules.provider, body)
	if err != nil {
		return err
	}
	reply := request.Answer("answer", p.answer)
	if len(request.Results) > 0 {
		p.output = &request.Results[0].Text
	} else {
		reply = modelapi.Reply{ID: "probe"}
		if reply.Call, err = request.Shell("probe", p.command); err != nil {
			return err
		}
	}
	reply.Usage = &modelapi.Usage{}
	request.Respond(w, reply)
	return nil
}

// ErrUnasked means that the CLI ended before it returned the command's output.
var ErrUnasked = errors.New("the CLI returned no command output")

// Expect fails unless the command ran and printed want.
func (p *Probe) Expect(want string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.err != nil:
		return p.err
	case p.output == nil:
		return ErrUnasked
	case !strings.Contains(*p.output, want):
		return fmt.Errorf("a command did not run: %s", text.Line(*p.output, 400))
	}
	return nil
}
