package pool

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/text"
)

// exitTime is how long a launcher that stays in the foreground, as QEMU does,
// gets to end by itself after its job.
const exitTime = 20 * time.Second

// A fleet starts single-use workers. The pool's lock guards used.
type fleet struct {
	*config.Fleet
	template *template.Template
	url, pin string
	dir      string
	env      []string
	used     int
	running  sync.WaitGroup
}

// A Ticket is what a template is given. Its names are public.
type Ticket struct {
	// Name is unique, and fit for a Kubernetes object or a host.
	Name            string
	Job             string
	URL, Token, Pin string
}

// A launch is one worker that is being started for one job.
type launch struct {
	connected chan *session
	redeemed  bool
	over      chan struct{} // closed when the job gives up its place
}

func newFleet(c *config.Config, pin string) (*fleet, error) {
	f := &fleet{Fleet: c.Remote.Fleet, url: c.Remote.URL, pin: pin, dir: filepath.Dir(c.File), env: os.Environ()}
	// The command may start a worker on this very host.
	for _, secret := range c.Secrets() {
		f.env = slices.DeleteFunc(f.env, func(variable string) bool {
			name, _, _ := strings.Cut(variable, "=")
			return slices.Contains(secret.Variables(), name)
		})
	}
	if _, err := exec.LookPath(f.Command[0]); err != nil {
		return nil, fmt.Errorf("fleet.command: %w; install it, or give its path", err)
	}
	source, err := os.ReadFile(f.Template)
	if err == nil {
		f.template, err = template.New(filepath.Base(f.Template)).Parse(string(text.UTF8(source)))
	}
	var sample []byte
	if err == nil {
		sample, err = f.render(Ticket{Token: "\x00"})
	}
	if err == nil && !bytes.Contains(sample, []byte{0}) {
		err = errors.New("it does not pass the token on")
	}
	if err != nil {
		return nil, fmt.Errorf("fleet.template: %w; a template can use {{.Name}}, {{.Job}}, {{.URL}}, {{.Token}} and {{.Pin}}", err)
	}
	return f, nil
}

// CheckFleet fails unless the fleet's command and template can be used.
func CheckFleet(c *config.Config) error {
	_, err := newFleet(c, "")
	return err
}

func (f *fleet) render(t Ticket) ([]byte, error) {
	var out bytes.Buffer
	err := f.template.Execute(&out, t)
	return out.Bytes(), err
}

func (f *fleet) hasRoom() bool { return f != nil && f.used < f.Capacity }

func (f *fleet) wait() {
	if f != nil {
		f.running.Wait()
	}
}

// start launches a worker for a job, and waits for its session.
func (p *Pool) start(ctx context.Context, j job.Job, l *launch) (*session, error) {
	f := p.fleet
	t := Ticket{Name: fmt.Sprintf("minion-%s-%s", j.ID, strings.ToLower(rand.Text()[:8])), Job: j.ID.String(), URL: f.url, Token: NewToken(), Pin: f.pin}
	input, err := f.render(t)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	p.members = append(p.members, &member{Profile: config.Profile{Name: t.Name, Capacity: 1}, digest: sha256.Sum256([]byte(t.Token)), launch: l})
	p.mu.Unlock()
	p.log.Info("launching a worker", "job", j.ID, "worker", t.Name)

	running, end := context.WithCancel(context.Background())
	said, exited := text.NewTail(4096), make(chan error, 1)
	cmd := exec.CommandContext(running, f.Command[0], f.Command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = f.dir, f.env, bytes.NewReader(input), said, said
	cmd.WaitDelay = 5 * time.Second
	f.running.Go(func() {
		defer end()
		exited <- runAsGroup(cmd)
	})
	go func() {
		<-l.over
		time.AfterFunc(exitTime, end)
	}()
	for timeout := time.After(f.ConnectTimeout); ; {
		select {
		case s := <-l.connected:
			return s, nil
		case err = <-exited:
			if err == nil || errors.Is(err, exec.ErrWaitDelay) { // it has handed the worker on
				continue
			}
			err = fmt.Errorf("fleet.command: %w: %s", err, text.Line(strings.ReplaceAll(said.String(), t.Token, "[token]"), 1000))
		case <-timeout:
			err = fmt.Errorf("the worker %s did not connect within %s (fleet.connect_timeout)", t.Name, f.ConnectTimeout)
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		end()
		return nil, err
	}
}
