package intake

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/request"
)

// A refusal is a mention that starts no job.
type refusal struct {
	source request.Source
	author string
	why    request.Denial
}

// sift does all for the posts from since on that needs no further request. It
// ignores those that cannot be requests, sets the outsiders' commands aside, and
// returns the insiders' commands that have no job. Of their threads it knows only the number.
func (in *Intake) sift(r *repository, repo *forge.Repo, posts []forge.Post, since time.Time) (leads []request.Request, _ error) {
	bot := in.Gate.Bot
	served, _ := in.Gate.Roster.Repository(r.id)
	enabled := slices.Collect(maps.Keys(served.Commands))
	var refusals []refusal
	strangers := map[string]*stranger{}
	for _, post := range posts {
		if post.Draft || post.At.Before(since) || post.Author.ID == bot.ID || !request.Mentions(post.Body, bot.Login) {
			continue
		}
		command, _, denied := request.Parse(post.Body, bot.Login, enabled)
		asked := request.Request{Repository: repo.Repository, Thread: request.Thread{Number: post.Thread}, Source: post.Source, Requester: post.Author, Command: command}
		_, judged, mentionErr := in.Cursors.mentions.Get(mentionName(r, post.Source))
		known, err := in.Journal.Knows(asked.Key())
		switch denied = cmp.Or(denied, served.Covers(repo.Repository), served.Screen(post.Author, bot.ID, command)); {
		case err != nil || mentionErr != nil:
			return nil, errors.Join(err, mentionErr)
		case judged, known:
		case denied != "":
			refusals = append(refusals, refusal{post.Source, post.Author.Login, denied})
		case post.Insider, len(served.Actors) > 0, slices.Contains(r.Writers, post.Author.ID):
			leads = append(leads, asked)
		default:
			if s := r.setAside(post.Author, sighting{post.Source, post.Thread, command, since}); s != nil {
				strangers[s.name()] = s
			}
		}
	}
	return leads, errors.Join(in.ignore(r, refusals), broken(in.Cursors.strangers.Write(strangers)))
}

// setAside returns the stranger whose commands it has added one to, or nil if that was known.
func (r *repository) setAside(author request.Account, seen sighting) *stranger {
	at := slices.IndexFunc(r.strangers, func(s *stranger) bool { return s.Account.ID == author.ID })
	if at < 0 {
		at, r.strangers = len(r.strangers), append(r.strangers, &stranger{Repository: r.id, Account: author})
	}
	s := r.strangers[at]
	if slices.ContainsFunc(s.Commands, func(other sighting) bool {
		return other.Source.Kind == seen.Source.Kind && other.Source.ID == seen.Source.ID
	}) {
		return nil
	}
	s.Commands = append(s.Commands, seen)
	s.setback = setback{}
	return s
}
