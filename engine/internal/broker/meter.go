package broker

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/tidwall/gjson"

	"github.com/minion-appliance/minion/internal/modelapi"
)

// maxEventBytes bounds what is held of a response: one event, or the whole of
// one that is not a stream.
const maxEventBytes = 16 << 20

// A meter finds the provider's token count in a response as it passes.
type meter struct {
	requestBytes int
	began        time.Time

	stream   bool
	pending  []byte // the unfinished line
	overlong bool   // the line was dropped
	bytes    int

	usage    modelapi.Usage
	complete bool // the final count has been seen

	refused     bool // the provider stopped the response under its usage policy
	interrupted bool // it reported an outage in the middle of the response
}

// read takes the next bytes, and reports whether they are output rather than
// a keep-alive.
func (m *meter) read(chunk []byte) (output bool) {
	m.bytes += len(chunk)
	if !m.stream {
		m.hold(chunk)
		return len(bytes.TrimSpace(chunk)) > 0
	}
	for line := range bytes.Lines(chunk) {
		m.hold(line)
		if !bytes.HasSuffix(line, []byte("\n")) {
			break
		}
		if data, ok := bytes.CutPrefix(m.pending, []byte("data:")); ok {
			output = output || !isKeepAlive(data)
			m.event(data)
		}
		m.pending, m.overlong = m.pending[:0], false
	}
	return output
}

func isKeepAlive(data []byte) bool {
	kind := gjson.GetBytes(data, "type").Str
	return kind == "ping" || kind == "keepalive"
}

func (m *meter) hold(part []byte) {
	if m.overlong = m.overlong || len(m.pending)+len(part) > maxEventBytes; m.overlong {
		m.pending = m.pending[:0]
	} else {
		m.pending = append(m.pending, part...)
	}
}

// noteEnding records why a response ends early, if this event says so.
func (m *meter) noteEnding(data []byte) {
	if bytes.Contains(data, []byte(`"refusal"`)) {
		for _, reason := range gjson.GetManyBytes(data, "stop_reason", "delta.stop_reason") {
			m.refused = m.refused || reason.Str == "refusal"
		}
	}
	if !bytes.Contains(data, []byte(`"error"`)) {
		return
	}
	if f := failureIn(data); f != nil {
		m.refused = m.refused || f.class == modelapi.PolicyRefusal
		m.interrupted = m.interrupted || f.class == modelapi.Unavailable
	}
}

func (m *meter) event(data []byte) {
	m.noteEnding(data)
	if !bytes.Contains(data, []byte(`"usage"`)) {
		return
	}
	type counted struct{ Usage *modelapi.WireUsage }
	var e struct {
		counted
		Message  counted // Anthropic's first event: the input, and a placeholder for the output
		Response counted // OpenAI's last event
	}
	if json.Unmarshal(data, &e) != nil {
		return
	}
	if first := e.Message.Usage; first != nil {
		m.usage = bounded(first.Over(m.usage))
	}
	for _, last := range []*modelapi.WireUsage{e.Usage, e.Response.Usage} {
		if last != nil && last.Output != nil {
			m.usage, m.complete = bounded(last.Over(m.usage)), true
		}
	}
}

// bounded keeps a sum of counts from overflowing, which would give the budget back.
func bounded(u modelapi.Usage) modelapi.Usage {
	const most = 1 << 40
	u.Input, u.CacheRead, u.CacheCreation, u.Output = min(u.Input, most), min(u.CacheRead, most), min(u.CacheCreation, most), min(u.Output, most)
	return u
}

// Rates for an estimate. They err on the high side: streams carry much framing,
// and a model that sends nothing may be reasoning, which is billed.
const (
	bytesPerToken   = 4
	tokensPerSecond = 100
)

// result is the count, or an estimate if the response gave no final one.
func (m *meter) result(now time.Time) modelapi.Usage {
	if !m.complete {
		m.event(bytes.TrimPrefix(m.pending, []byte("data:")))
	}
	usage := m.usage
	if !m.complete {
		if usage.Total() == usage.Output {
			usage.Input = int64(m.requestBytes / bytesPerToken)
		}
		usage.Output = max(usage.Output, int64(m.bytes/bytesPerToken), int64(now.Sub(m.began)/time.Second)*tokensPerSecond)
		usage.Incomplete = true
	}
	return usage
}
