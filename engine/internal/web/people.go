package web

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/minion-appliance/minion/engine/internal/control"
	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/roster"
	"github.com/minion-appliance/minion/engine/internal/usage"
)

const (
	// accessLife is how long an open page goes on without its reader's access being checked.
	accessLife = 30 * time.Second
	// maxAccessChecks bounds what one page costs of GitHub's rate limit.
	maxAccessChecks = 50
)

func (v *visit) person() (roster.Person, error) { return v.People.Find(v.session.identity) }

// A reader knows, for one page, which repositories an account can still read.
type reader struct {
	*visit
	request.Account // zero if the person has none on GitHub
	known           map[int64]access
}

// access is what GitHub says of an account and a repository.
type access int

const (
	unchecked access = iota // it fails, or the rate limit is needed for jobs
	denied
	granted
)

func (v *visit) reader() (reader, error) {
	p, err := v.person()
	return reader{v, p.GitHub, map[int64]access{}}, err
}

// access asks GitHub once for each repository.
func (r reader) access(id int64, name string) access {
	a, known := r.known[id]
	if !known && len(r.known) < maxAccessChecks && !r.Hub.PausedUntil(forge.ForChores).After(time.Now()) {
		a = r.askGitHub(id, name)
		r.known[id] = a
	}
	return a
}

func (r reader) askGitHub(id int64, name string) access {
	if served, ok := r.Roster.Repository(id); ok {
		name = served.Name
	}
	repo, err := r.Hub.Repo(r.ctx, name)
	reads := err == nil && repo.ID == id
	if reads && repo.Private {
		var grant request.Grant
		grant, err = repo.Grant(r.ctx, r.Login)
		reads = grant.AccountID == r.ID && (grant.Permission == "read" || grant.Permission.AtLeast(request.Write))
	}
	switch {
	case err != nil && !forge.IsGone(err):
		return unchecked
	case err == nil && reads:
		return granted
	}
	return denied
}

// withoutThread leaves out what only a reader of the repository may see.
func withoutThread(s journal.Summary) journal.Summary {
	s.Repository, s.RepositoryID, s.Thread = "", 0, 0
	return s
}

// scan runs a read that may go through the whole history.
func (v *visit) scan(read func() error) error {
	select {
	case v.scans <- struct{}{}:
		defer func() { <-v.scans }()
		return read()
	case <-v.ctx.Done():
		return errFlood
	}
}

func (v *visit) ownJobs() error {
	r, err := v.reader()
	p := listPage{Unlinked: r.ID == 0}
	if err == nil && !p.Unlinked {
		err = v.scan(func() (err error) {
			p, err = v.list(r.ID)
			return err
		})
	}
	if err != nil {
		return err
	}
	p.Jobs = slices.DeleteFunc(p.Jobs, func(s journal.Summary) bool { return r.access(s.RepositoryID, s.Repository) == denied })
	for i, s := range p.Jobs {
		if r.access(s.RepositoryID, s.Repository) == unchecked {
			p.Jobs[i], p.Unchecked = withoutThread(s), true
		}
	}
	return show(v, "jobs", "Your jobs", p)
}

// owned returns the job that the address names. It says the same of another's job as of none.
func (v *visit) owned() (reader, journal.Summary, error) {
	id, _ := v.jobID() // no job has the ID 0
	r, readerErr := v.reader()
	s, err := v.Journal.Summary(id)
	if err = errors.Join(readerErr, err); err == nil && (r.ID == 0 || s.RequesterID != r.ID) {
		err = errNoJob
	}
	return r, s, err
}

func (v *visit) ownJob() error {
	id, _ := v.jobID()
	var a access
	var checked time.Time
	return live(v, "job", "Job "+id.String(), func() (jobPage, bool, error) {
		if time.Since(checked) > accessLife {
			r, s, err := v.owned()
			if err != nil {
				return jobPage{}, true, err
			}
			a, checked = r.access(s.RepositoryID, s.Repository), time.Now()
		}
		if a == denied {
			return jobPage{}, true, errNoJob
		}
		p, last, err := v.readJob(id, false)
		if a == unchecked {
			p = jobPage{Summary: withoutThread(p.Summary), Stoppable: p.Stoppable, Unchecked: true}
		}
		return p, last, err
	})
}

// stopOwnJob asks GitHub nothing, so that it works when GitHub does not.
func (v *visit) stopOwnJob() error {
	r, _, err := v.owned()
	if err != nil {
		return err
	}
	return v.order(control.Stop, "its requester, "+r.Login, "/auth/actions/")
}

func (v *visit) ownUsage() error {
	r, err := v.reader()
	if err != nil {
		return err
	} else if r.ID == 0 {
		return show(v, "jobs", "Your usage", listPage{Unlinked: true})
	}
	p := usagePage{Own: true}
	if err := v.scan(func() error {
		return p.read(v, usage.Query{RequesterID: strconv.FormatInt(r.ID, 10), GroupBy: "repository_id,repo"}, usage.Model)
	}); err != nil {
		return err
	}
	p.Report.Groups = slices.DeleteFunc(p.Report.Groups, func(g usage.Group) bool { return r.access(g.RepositoryID, g.Repo) != granted })
	p.Report.GroupBy = []usage.Dimension{usage.Repo}
	return show(v, "usage", "Your usage", p)
}

// A menu is what a person can choose for one role.
type menu struct {
	Role            job.Role
	Default, Chosen job.Model
	Offered         []job.Model
}

func (v *visit) menus(c roster.Choices) []menu {
	return slices.DeleteFunc([]menu{{job.Main, v.Main, c.Main, v.MainChoices}, {job.CriticRole, v.Critic, c.Critic, v.CriticChoices}},
		func(m menu) bool { return len(m.Offered) == 0 })
}

func (v *visit) preferences() error {
	p, err := v.person()
	if err != nil {
		return err
	}
	return show(v, "preferences", "Models", struct {
		Menus    []menu
		Unlinked bool
	}{v.menus(p.Choices), p.GitHub.ID == 0})
}

func (v *visit) choose() error {
	chosen := map[job.Role]job.Model{}
	for _, m := range v.menus(roster.Choices{}) {
		value := v.form(string(m.Role))
		if at := slices.IndexFunc(m.Offered, func(o job.Model) bool { return o.Name+","+o.Effort == value }); at >= 0 {
			chosen[m.Role] = m.Offered[at]
		} else if value != "" {
			return invalid("That model is not offered. Go back, and choose again.")
		}
	}
	if err := v.People.Change(v.session.identity, func(p *roster.Person) error {
		if p.GitHub.ID == 0 {
			return invalid("Jobs belong to a GitHub account. Link yours first.")
		}
		p.Choices = roster.Choices{Main: chosen[job.Main], Critic: chosen[job.CriticRole]}
		return nil
	}); err != nil {
		return err
	}
	return v.done("/auth/preferences", "Your choice holds for new jobs.")
}
