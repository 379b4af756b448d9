package intake

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"net/url"

	"github.com/minion-appliance/minion/engine/internal/request"
)

// WebhookRoute is where GitHub is to send its events.
const WebhookRoute = "/webhook"

const (
	// maxEventBytes is far above any event about a post.
	maxEventBytes = 2 << 20
	// maxHints is how many may wait. The poll finds what a dropped one meant.
	maxHints = 1024
)

// A hint names a thread to read. Nothing else of an event is used.
type hint struct {
	repository int64
	thread     int
}

// Webhook returns the handler for GitHub's events. Call it before Run.
func (in *Intake) Webhook(secret string) http.Handler {
	in.hints = make(chan hint, maxHints)
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+WebhookRoute, func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxEventBytes))
		if err != nil {
			http.Error(w, "the event is too large; send only those about issues, pull requests, comments and reviews", http.StatusRequestEntityTooLarge)
			return
		}
		if !isSigned(body, r.Header.Get("X-Hub-Signature-256"), secret) {
			http.Error(w, "X-Hub-Signature-256 does not match; give the webhook the secret in webhook.secret_file", http.StatusUnauthorized)
			return
		}
		if form, isForm := bytes.CutPrefix(body, []byte("payload=")); isForm { // GitHub's default content type
			payload, _ := url.QueryUnescape(string(form))
			body = []byte(payload)
		}
		if h, ok := readHint(body, in.Gate.Bot.Login); ok {
			select {
			case in.hints <- h:
			default:
			}
		}
		w.WriteHeader(http.StatusAccepted)
	})
	return mux
}

func isSigned(body []byte, signature, secret string) bool {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	return hmac.Equal([]byte(signature), []byte("sha256="+hex.EncodeToString(mac.Sum(nil))))
}

// readHint passes over events that do not name the bot, which saves their requests.
func readHint(event []byte, bot string) (hint, bool) {
	type text struct {
		Number int
		Body   string
	}
	var e struct {
		Repository             struct{ ID int64 }
		Issue, Comment, Review text
		Pull                   text `json:"pull_request"`
	}
	err := json.Unmarshal(event, &e)
	h := hint{e.Repository.ID, cmp.Or(e.Issue.Number, e.Pull.Number)}
	return h, err == nil && h.thread > 0 && request.Mentions(cmp.Or(e.Comment.Body, e.Review.Body, e.Issue.Body, e.Pull.Body), bot)
}

// heed notes a hint's thread, and those of the hints that wait behind it. It
// does not wait for the disk: after a crash, the poll finds what they meant.
func (in *Intake) heed(first hint) {
	hints := []hint{first}
	for range len(in.hints) {
		hints = append(hints, <-in.hints)
	}
	for _, h := range hints {
		if r := in.Cursors.byID[h.repository]; r != nil {
			r.note(h.thread, in.Cursors.account.Through.Add(-lookBack), false)
		}
	}
}
