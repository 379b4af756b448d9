package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/text"
)

// A live display prints a run's lines on stderr. On a terminal, the last line is a spinner.
type live struct {
	screen
	mu      sync.Mutex
	began   time.Time // of the job; zero between two
	tokens  int64
	frame   int
	spins   bool
	stopped chan struct{}
}

const eraseLine = "\r\x1b[K"

func newLive() *live {
	l := &live{screen: newScreen(os.Stderr), began: time.Now(), stopped: make(chan struct{})}
	if l.spins = os.Getenv("TERM") != "dumb" && term.IsTerminal(int(os.Stderr.Fd())); l.spins {
		go func() {
			for tick := time.Tick(100 * time.Millisecond); ; {
				select {
				case <-tick:
					l.print(func() { l.frame++ })
				case <-l.stopped:
					return
				}
			}
		}()
	}
	return l
}

// print runs f with the spinner out of the way.
func (l *live) print(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.spins && !l.began.IsZero() {
		fmt.Fprint(l, eraseLine)
	}
	if f(); !l.spins || l.began.IsZero() {
		return
	}
	frames := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	status := []rune(fmt.Sprintf("%c %s, %s tokens; Ctrl-C stops it", frames[l.frame%len(frames)], time.Since(l.began).Truncate(time.Second), text.Number(l.tokens)))
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 0 { // a line that wraps cannot be erased
		status = status[:min(len(status), width-1)]
	}
	fmt.Fprint(l, l.paint(dim, string(status)))
}

func (l *live) display() engine.Display {
	return engine.Display{
		Confirm: l.confirm,
		Used:    func(tokens int64) { l.print(func() { l.tokens = tokens }) },
		Line: func(line engine.Line) {
			l.print(func() {
				if line.Kind == "accepted" && l.began.IsZero() {
					l.began, l.tokens = time.Now(), 0
				}
				if line.Kind != "metered" || !l.spins || line.Style != "" { // the spinner has the sum
					l.line(line)
				}
			})
		},
	}
}

// confirm asks a question on the terminal. With none, or once ctx is done, the answer is no.
func (l *live) confirm(ctx context.Context, question string) (agreed bool) {
	if !term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stderr.Fd())) {
		return false
	}
	l.print(func() {
		fmt.Fprint(l, text.Visible(question), " [y/N] ")
		typed := make(chan string, 1)
		go func() {
			line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // an end of input is no yes
			typed <- strings.ToLower(strings.TrimSpace(line))
		}()
		select {
		case answer := <-typed:
			agreed = answer == "y" || answer == "yes"
		case <-ctx.Done():
			fmt.Fprintln(l)
		}
	})
	return agreed
}

// rest takes the spinner away until the next job.
func (l *live) rest() { l.print(func() { l.began = time.Time{} }) }

func (l *live) stop() {
	l.rest()
	close(l.stopped)
}
