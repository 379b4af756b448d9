package broker

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/text"
)

const (
	maxErrorBytes   = 64 << 10
	maxMessageBytes = 300
	maxRetryAfter   = time.Hour
)

// A failure is a provider's error, in any of its forms: a status, an event in a
// stream, or a broken connection.
type failure struct {
	class      modelapi.ErrorClass
	status     int // 0 if the error has none of its own
	code       string
	message    string
	retryAfter time.Duration
}

// parseFailure reads an error document of either API, or an error event.
func parseFailure(status int, document []byte) *failure {
	root := gjson.ParseBytes(document)
	for _, path := range []string{"response.error", "error"} {
		if inner := root.Get(path); inner.IsObject() {
			root = inner
			break
		}
	}
	kind, code := root.Get("type").Str, root.Get("code").String()
	message := cmp.Or(root.Get("message").Str, root.Get("error").Str, root.Get("detail").Str)
	return &failure{
		class:  modelapi.ClassifyError(status, kind+" "+code+" "+message),
		status: status, code: cmp.Or(code, kind), message: message,
	}
}

// failureIn returns the error that an event, or the body of a 200 response, reports. It is nil if there is none.
func failureIn(document []byte) *failure {
	kind := gjson.GetBytes(document, "type").Str
	if kind == "error" || kind == "response.failed" || (kind == "" && gjson.GetBytes(document, "error").Type != gjson.Null) {
		return parseFailure(0, document)
	}
	return nil
}

// describe tells the operator what went wrong, in one line that does not hold the key.
func (f *failure) describe(key string) string {
	var what string
	switch {
	case f.status == http.StatusUnauthorized: // the message may quote a part of the key
		return "the provider refuses the key (401); run `minion check`"
	case f.status >= http.StatusMultipleChoices && f.status < http.StatusBadRequest:
		return fmt.Sprintf("the provider answered %d, and redirects are not followed; check base_url", f.status)
	case f.status != 0:
		what = fmt.Sprintf("the provider answered %d", f.status)
	default:
		what = "the provider failed"
	}
	if f.code != "" {
		what += " (" + text.Line(withoutKey(f.code, key), maxMessageBytes) + ")"
	}
	if f.message != "" {
		what += ": " + text.Line(withoutKey(f.message, key), maxMessageBytes)
	}
	return what
}

func withoutKey(said, key string) string {
	if key == "" {
		return said
	}
	return strings.ReplaceAll(said, key, "[key]")
}

// retryAfter reads the header in both of its forms: seconds, and a date.
func retryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	if date, err := http.ParseTime(value); err == nil && date.After(now) {
		return min(date.Sub(now), maxRetryAfter)
	}
	return 0
}

func isStream(resp *http.Response) bool {
	return strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream")
}

// awaitOutput reads a response until its first output, and returns the error
// that came in its place, if any. The body can then be read from its start. After
// an error it ends with that error, since what follows would be neither metered nor screened.
func awaitOutput(resp *http.Response) (f *failure) {
	var head bytes.Buffer
	source, unread := io.TeeReader(resp.Body, &head), 0
	switch {
	case resp.StatusCode != http.StatusOK:
		document, _ := io.ReadAll(io.LimitReader(source, maxErrorBytes)) // the status is enough
		f = parseFailure(resp.StatusCode, document)
	case resp.Header.Get("Content-Encoding") != "": // it cannot be read, so it may be output
	case isStream(resp):
		lines := bufio.NewReader(io.LimitReader(source, maxEventBytes))
		f = awaitFirstEvent(lines)
		unread = lines.Buffered()
	default:
		f = awaitDocument(io.LimitReader(source, maxEventBytes))
	}
	if head.Len() >= maxEventBytes {
		f = nil
	}
	body := io.MultiReader(&head, resp.Body)
	if f != nil {
		f.retryAfter = retryAfter(resp.Header, time.Now())
		body = io.LimitReader(&head, int64(head.Len()-unread))
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{body, resp.Body}
	return f
}

// announcements are the events that come before a response's output.
var announcements = []string{"message_start", "response.created", "response.queued", "response.in_progress"}

func awaitFirstEvent(lines *bufio.Reader) *failure {
	for {
		line, err := lines.ReadBytes('\n')
		data, isData := bytes.CutPrefix(line, []byte("data:"))
		whole := err == nil || gjson.ValidBytes(data)
		if isData && whole && !isKeepAlive(data) && !slices.Contains(announcements, gjson.GetBytes(data, "type").Str) {
			return unbilledFailure(data)
		}
		if errors.Is(err, io.EOF) {
			return &failure{message: "its stream ended before any output"}
		} else if err != nil {
			return &failure{message: "its stream broke off before any output: " + err.Error()}
		}
	}
}

func awaitDocument(body io.Reader) *failure {
	document, err := io.ReadAll(body)
	document = bytes.TrimSpace(document)
	switch {
	case len(document) == 0:
		return &failure{message: "its response is empty"}
	case document[0] == '<':
		return &failure{message: "its response is a web page; check base_url"}
	case err != nil: // output had begun
		return nil
	}
	return unbilledFailure(document)
}

// unbilledFailure is like failureIn, but takes an error that states a count of tokens for output.
func unbilledFailure(document []byte) *failure {
	for _, count := range gjson.GetManyBytes(document, "usage.output_tokens", "response.usage.output_tokens") {
		if count.Int() > 0 {
			return nil
		}
	}
	return failureIn(document)
}
