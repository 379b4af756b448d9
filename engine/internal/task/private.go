package task

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/text"
)

// minPrivateSentence keeps phrases that anyone might write from counting as a copy.
const minPrivateSentence = 24

var sentenceEnd = regexp.MustCompile(`[.!?](\s|$)|\n\s*\n`)

// keepPrivate guards against accidents: the refutations are the private part
// of the discussion, and a paraphrase gets past it. What the request or the
// source says was never private.
func (r *run) keepPrivate(ctx context.Context) error {
	if len(r.refutations) == 0 {
		return nil
	}
	copied := job.Fail(job.PrivateInAnswer, "it holds a copy of a refutation, which only the critic may read")
	all := text.Words(r.result.Written())
	given := text.Words(strings.Join([]string{r.Request.Thread.Title, r.Request.Thread.Description, r.Request.Notes, r.diff}, "\n"))
	for _, refutation := range r.refutations {
		if text.Words(refutation) == text.Words(r.result.Text) {
			return copied
		}
		for _, sentence := range sentenceEnd.Split(refutation, 500) {
			if sentence = text.Words(sentence); len(sentence) < minPrivateSentence || !strings.Contains(all, sentence) || strings.Contains(given, sentence) {
				continue
			}
			rarest := slices.MaxFunc(strings.Fields(sentence), func(a, b string) int { return len(a) - len(b) })
			if quoted, err := r.change.AnyFile(ctx, rarest, func(content string) bool { return strings.Contains(text.Words(content), sentence) }); !quoted {
				return cmp.Or(err, error(copied))
			}
		}
	}
	return nil
}
