package pool

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/minion-appliance/minion/engine/internal/wire"
)

func (r exchange) refuse(status int, why string) { http.Error(r.w, why, status) }

func answer[T any](r exchange, message T) {
	r.w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(r.w).Encode(message) // the worker asks again
}

// read decodes one JSON document, or else refuses the request.
func read[T any](r exchange, maxBytes int64, maxValues int) (message T, ok bool) {
	body, err := io.ReadAll(http.MaxBytesReader(r.w, r.Body, maxBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		r.refuse(http.StatusRequestEntityTooLarge, fmt.Sprintf("the message is over %d bytes", maxBytes))
	} else if err != nil {
		r.refuse(http.StatusServiceUnavailable, "the message did not arrive whole")
	} else if separators(body) >= maxValues {
		r.refuse(http.StatusRequestEntityTooLarge, fmt.Sprintf("the message has over %d values", maxValues))
	} else if ok = json.Unmarshal(body, &message) == nil && !bytes.Equal(bytes.TrimSpace(body), []byte("null")); !ok {
		r.refuse(http.StatusBadRequest, "the message is malformed")
	}
	return message, ok
}

// separators counts the commas of a JSON document that are outside its strings.
func separators(document []byte) (count int) {
	inString := false
	for i := 0; i < len(document); i++ {
		switch c := document[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case c == ',' && !inString:
			count++
		}
	}
	return count
}

// maxValues is for any message but a result. The longest is a worker's list of commits.
const maxValues = 1 << 15

// readBrief is read for a message outside any step, which no step's end would break off.
func readBrief[T any](p *Pool, r exchange) (message T, ok bool) {
	p.mu.Lock()
	most := 2 * r.member.maxSessions()
	p.mu.Unlock()
	defer r.member.reading.Add(-1)
	if int(r.member.reading.Add(1)) > most {
		r.refuse(http.StatusTooManyRequests, "the token has too many messages under way")
		return message, false
	}
	defer time.AfterFunc(p.config.Remote.Lease/2, r.w.cut).Stop()
	return read[T](r, wire.MaxMessageBytes, maxValues)
}
