package task

import (
	"cmp"
	"context"
	"html"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/minion-appliance/minion/engine/internal/job"
)

// minPrivateSentence keeps phrases that anyone might write from counting as a copy.
const minPrivateSentence = 24

var sentenceEnd = regexp.MustCompile(`[.!?](\s|$)|\n\s*\n`)

// normalised leaves the words of a text, whatever its markup, spacing and case.
func normalised(s string) string {
	words := strings.FieldsFunc(strings.ToLower(norm.NFKC.String(html.UnescapeString(s))), func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })
	return strings.Join(words, " ")
}

// keepPrivate guards against accidents: the refutations are the private part
// of the discussion, and a paraphrase gets past it. What the request or the
// source says was never private.
func (r *run) keepPrivate(ctx context.Context) error {
	if len(r.refutations) == 0 {
		return nil
	}
	copied := job.Fail(job.PrivateInAnswer, "the result holds a copy of a refutation")
	all := normalised(r.result.Written())
	given := normalised(strings.Join([]string{r.Request.Thread.Title, r.Request.Thread.Description, r.Request.Notes, r.diff}, "\n"))
	for _, refutation := range r.refutations {
		if normalised(refutation) == normalised(r.result.Text) {
			return copied
		}
		for _, sentence := range sentenceEnd.Split(refutation, 500) {
			if sentence = normalised(sentence); len(sentence) < minPrivateSentence || !strings.Contains(all, sentence) || strings.Contains(given, sentence) {
				continue
			}
			rarest := slices.MaxFunc(strings.Fields(sentence), func(a, b string) int { return len(a) - len(b) })
			if quoted, err := r.change.AnyFile(ctx, rarest, func(content string) bool { return strings.Contains(normalised(content), sentence) }); !quoted {
				return cmp.Or(err, error(copied))
			}
		}
	}
	return nil
}
