package job

import (
	"encoding/base64"
	"html"
	"strings"
)

// Written joins all of a result that a model wrote.
func (r Result) Written() string {
	written := append([]string{r.Text, string(r.Output)}, r.Ignored...)
	for _, t := range r.Threads {
		written = append(written, t.Note)
	}
	for _, f := range r.Findings {
		if written = append(written, f.Title, f.Body, f.Place.Path); f.Suggestion != nil {
			written = append(written, *f.Suggestion)
		}
	}
	for _, commit := range r.Patch.Commits() {
		written = append(written, commit.Message)
		for _, f := range commit.Files {
			written = append(written, string(f.Path), string(f.Data))
		}
	}
	return strings.Join(written, "\n")
}

// Secretless fails, for good, if a text holds a secret in a spelling that it knows.
func Secretless(t string, secrets []string) error {
	plain := strings.NewReplacer(`\`, "", "\u200B", "").Replace(html.UnescapeString(t))
	for _, secret := range secrets {
		encoded := base64.RawStdEncoding.EncodeToString([]byte(secret[:len(secret)/3*3]))
		if strings.Contains(t, secret) || strings.Contains(plain, secret) || strings.Contains(plain, encoded) {
			return Fail(SecretInAnswer, "the result holds a configured token or key; replace it, and find out how the model got it")
		}
	}
	return nil
}
