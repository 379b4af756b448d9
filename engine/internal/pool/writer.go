package pool

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// A writer is a response that other goroutines may break off. Under HTTP/2 that
// would panic once the handler has returned.
type writer struct {
	http.ResponseWriter

	mu       sync.Mutex
	finished bool
}

func (w *writer) control(use func(*http.ResponseController) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.finished {
		return net.ErrClosed
	}
	return use(http.NewResponseController(w.ResponseWriter))
}

func (w *writer) finish() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.finished = true
}

func (w *writer) cut() {
	_ = w.control(func(c *http.ResponseController) error {
		return errors.Join(c.SetReadDeadline(time.Now()), c.SetWriteDeadline(time.Now()))
	})
}

// SetWriteDeadline and Flush are what [http.ResponseController] looks for.
func (w *writer) SetWriteDeadline(t time.Time) error {
	return w.control(func(c *http.ResponseController) error { return c.SetWriteDeadline(t) })
}

func (w *writer) Flush() { _ = http.NewResponseController(w.ResponseWriter).Flush() }

// hijackable lets a handler take a request and its response for a connection.
type hijackable struct {
	*writer
	body io.Reader
}

func (h hijackable) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn := stream{hijackable: h}
	return conn, bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn)), nil
}

type stream struct {
	net.Conn // addresses and deadlines, which a tunnel does not use
	hijackable
}

func (s stream) Read(p []byte) (int, error) { return s.body.Read(p) }

func (s stream) Write(p []byte) (int, error) {
	defer s.Flush()
	return s.ResponseWriter.Write(p)
}

func (s stream) SetWriteDeadline(t time.Time) error { return s.writer.SetWriteDeadline(t) }

// Close ends the reading. The response ends when the handler returns.
func (s stream) Close() error {
	return s.control(func(c *http.ResponseController) error { return c.SetReadDeadline(time.Now()) })
}
