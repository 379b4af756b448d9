package web

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"
)

const (
	// livePause keeps a busy journal from keeping a page's renderer busy too.
	livePause = 250 * time.Millisecond
	// liveTick is for what changes with no event, such as workers and the time.
	liveTick = 2 * time.Second
)

func (v *visit) wantsEvents() bool { return v.r.Header.Get("Accept") == "text/event-stream" }

// live shows a page. Asked for events, the same route sends the page's content
// again whenever that changes, until read says that it is the last.
func live[D any](v *visit, name, title string, read func() (data D, last bool, err error)) error {
	changed := v.Journal.Changed()
	data, last, err := read()
	if err != nil {
		return err
	}
	p := newPage(v, title, data)
	if p.Live = !last; !v.wantsEvents() {
		return send(v, http.StatusOK, name, p)
	}
	defer v.session.streams.Add(-1)
	if v.session.streams.Add(1) > streamsEach {
		return refuse(http.StatusTooManyRequests, "Too many pages are open.")
	}
	v.w.Header().Set("Content-Type", "text/event-stream")
	v.w.Header().Set("X-Accel-Buffering", "no")
	for sent := ""; err == nil; p.Data, last, err = read() {
		var content strings.Builder
		if err := templates().ExecuteTemplate(&content, name, p); err != nil {
			return err
		}
		if !v.event(map[bool]string{true: "page"}[content.String() != sent], content.String()) {
			return nil
		}
		if sent = content.String(); last || !v.await(changed) {
			break
		}
		changed = v.Journal.Changed()
	}
	if last && err == nil { // otherwise the browser connects again, or says that it cannot
		v.event("end", "")
	}
	return nil
}

// event sends one, or for no name only a sign of life, and reports whether the browser is still there.
func (v *visit) event(name, content string) bool {
	connection := http.NewResponseController(v.w)
	_ = connection.SetWriteDeadline(time.Now().Add(writeTime)) // the flush fails if this does
	if encoded, _ := json.Marshal(content); name != "" {
		fmt.Fprintf(v.w, "event: %s\ndata: %s\n\n", name, encoded)
	} else {
		fmt.Fprint(v.w, "event: alive\ndata:\n\n")
	}
	return connection.Flush() == nil
}

// await reports whether the session may go on watching, once there may be something new.
func (v *visit) await(changed <-chan struct{}) bool {
	pause := time.After(livePause)
	select {
	case <-changed:
		<-pause
	case <-time.After(liveTick):
	case <-v.session.ended:
	case <-v.ctx.Done():
	}
	return v.ctx.Err() == nil && v.sessions.find(v.cookie(sessionCookie), time.Now()) != nil
}
