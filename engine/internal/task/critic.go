package task

import (
	"context"
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

var verdictForm = sync.OnceValue(func() form { return builtinForm("verdict") })

type verdict struct {
	Complete bool `json:"review_complete"`
	Approved bool
	Findings []struct {
		Blocking bool
		Text     string
	}
}

// criticise makes one call of the critic.
func (r *run) criticise(ctx context.Context, l loop) (g grade, err error) {
	q := Question{Role: job.CriticRole, Resume: l.next == verification, Schema: verdictForm().source, Candidate: r.result.Patch}
	if q.Resume {
		q.Prompt = r.verificationPrompt(l.round)
	} else if q.Prompt, err = r.fitted(r.criticPrompt); err != nil {
		return 0, err
	}
	answer, err := r.bench.Ask(ctx, q)
	if err != nil {
		return 0, err
	}
	v, err := read[verdict](verdictForm(), answer)
	switch {
	case err != nil:
		return 0, job.Fail(job.BadVerdict, "%v", err)
	case !v.Complete:
		return 0, job.Fail(job.BadVerdict, "the critic did not finish its review")
	case v.Approved != (len(v.Findings) == 0):
		return 0, job.Fail(job.BadVerdict, "the critic's verdict contradicts its %s", text.Count(len(v.Findings), "finding"))
	}
	if q.Resume {
		r.critiques = nil
	}
	summary := abi.Verdict{Round: l.round, Phase: string(l.next), Findings: len(v.Findings)}
	for _, f := range v.Findings {
		label := "Does not block: "
		if g = max(g, nits); f.Blocking {
			g, label = blocked, "Blocks: "
			summary.Blockers++
		}
		r.feedback, r.critiques = append(r.feedback, label+f.Text), append(r.critiques, label+f.Text)
		r.bench.Note("critique", label+f.Text)
	}
	r.verdicts = append(r.verdicts, summary)
	r.bench.Note("verdict", fmt.Sprintf("round %d, %s review: %s, %d blocking", l.round, l.next, text.Count(summary.Findings, "finding"), summary.Blockers))
	return g, nil
}

// minPrivateSentence keeps phrases that anyone might write from counting as a copy.
const minPrivateSentence = 24

var sentenceEnd = regexp.MustCompile(`[.!?](\s|$)|\n\s*\n`)

// normalised leaves the words of a text, whatever its markup, spacing and case.
func normalised(s string) string {
	words := strings.FieldsFunc(strings.ToLower(norm.NFKC.String(html.UnescapeString(s))), func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })
	return strings.Join(words, " ")
}

// repeatsPrivateText guards against accidents: the refutations are the private
// part of the discussion, and a paraphrase gets past it. What the request
// itself says was never private.
func (r *run) repeatsPrivateText() bool {
	public := []string{r.result.Text}
	for _, f := range r.result.Findings {
		if public = append(public, f.Title, f.Body); f.Suggestion != nil {
			public = append(public, *f.Suggestion)
		}
	}
	if r.result.Patch != nil {
		for _, f := range r.result.Patch.Files {
			public = append(public, string(f.Data))
		}
	}
	if len(r.refutations) == 0 {
		return false
	}
	all := normalised(strings.Join(public, "\n"))
	given := normalised(strings.Join([]string{r.Request.Thread.Title, r.Request.Thread.Description, r.Request.Notes, r.diff}, "\n"))
	return slices.ContainsFunc(r.refutations, func(refutation string) bool {
		return normalised(refutation) == normalised(r.result.Text) || slices.ContainsFunc(sentenceEnd.Split(refutation, 500), func(sentence string) bool {
			sentence = normalised(sentence)
			return len(sentence) >= minPrivateSentence && strings.Contains(all, sentence) && !strings.Contains(given, sentence)
		})
	})
}
