package broker

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/measure"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// A pair is a provider that streams, and a broker in front of it.
type pair struct{ direct, brokered string }

func newPair(b *testing.B, deltas int) pair {
	b.Helper()
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		delta := []byte(`data: {"type":"response.output_text.delta","delta":"` + strings.Repeat("word ", 40) + "\"}\n\n")
		for i := range deltas {
			if _, _ = w.Write(delta); i == 0 {
				w.(http.Flusher).Flush()
			}
		}
		fmt.Fprint(w, `data: {"type":"response.completed","response":{"usage":{"input_tokens":1,"output_tokens":1}}}`+"\n\n")
	}))
	broker := httptest.NewServer(Open(Grant{
		Upstream: Upstream{Provider: modelapi.Codex, BaseURL: provider.URL + "/v1", Key: "invented"}, Model: "m",
		Budget: func() error { return nil }, Metered: func(modelapi.Usage) error { return nil }, Progress: func() {}, Refused: func(why string) { b.Error(why) },
	}, NewTransport()))
	b.Cleanup(provider.Close)
	b.Cleanup(broker.Close)
	return pair{provider.URL, broker.URL}
}

// conversation is a request of about that size, whose turns each have a command and 2 KB of its output.
func conversation(bytes int) []byte {
	dice, input := rand.New(rand.NewPCG(1, 2)), `{"type":"message","role":"user","content":[{"type":"input_text","text":"Review."}]}`
	for len(input) < bytes {
		input += fmt.Sprintf(`,{"type":"function_call","call_id":"c","name":"shell","arguments":"{}"},{"type":"function_call_output","call_id":"c","output":%q}`,
			strings.Join(measure.Lines(dice, 50), ""))
	}
	return []byte(`{"model":"m","store":false,"stream":true,"input":[` + input + "]}")
}

// firstByte reads the whole response, and returns how long its start took.
func firstByte(b *testing.B, url string, request []byte) time.Duration {
	b.Helper()
	began := time.Now()
	resp, err := http.Post(url+"/v1/responses", "application/json", bytes.NewReader(request))
	expect.NoError(b, err)
	defer resp.Body.Close()
	_, err = io.CopyN(io.Discard, resp.Body, 1)
	took := time.Since(began)
	_, cut := io.Copy(io.Discard, resp.Body)
	expect.NoError(b, errors.Join(err, cut))
	return took
}

func BenchmarkFirstByte(b *testing.B) {
	for _, kib := range []int{40, 400} { // a first request, and one of 100,000 tokens
		b.Run(fmt.Sprint(kib, " KiB request"), func(b *testing.B) {
			p, request := newPair(b, 10), conversation(kib<<10)
			ours, theirs := measure.Against(b,
				func() time.Duration { return firstByte(b, p.brokered, request) }, func() time.Duration { return firstByte(b, p.direct, request) })
			b.ReportMetric((ours-theirs).Seconds()*1000, "ms-later")
		})
	}
}

// BenchmarkStreamMemory counts the provider and the caller too, which are in this process.
func BenchmarkStreamMemory(b *testing.B) {
	peak := func(mib int) float64 {
		return measure.PeakMiB(b, func() { firstByte(b, newPair(b, mib<<12).brokered, conversation(0)) })
	}
	var short, long float64
	for b.Loop() {
		short, long = peak(10), peak(1000)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(short, "peak-MiB/10-MiB")
	b.ReportMetric(long, "peak-MiB/1000-MiB")
	b.ReportMetric(long/short, "ratio")
}
