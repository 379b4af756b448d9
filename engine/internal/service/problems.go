package service

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/budget"
	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/intake"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/policy"
	"github.com/minion-appliance/minion/engine/internal/pool"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// A Problem is a reason why requests are not being served. The status page, a
// job's page, /readyz and the metrics all show the same list.
type Problem struct {
	Kind ProblemKind
	// Summary is a sentence. Where the problem blocks a job, its requester may read that.
	Summary string
	// Detail is the cause and the next step, for administrators.
	Detail string
	// Partial says that it concerns only some repositories, commands or people.
	Partial bool

	blocks func(job.Job) bool // nil if it keeps no queued job from starting
	stalls func(job.Job) bool // nil if it keeps no running job waiting
}

// Blocks reports whether the problem keeps a job from starting, or from going on.
func (p Problem) Blocks(j job.Job) bool {
	if j.State() == job.Running {
		return p.stalls != nil && p.stalls(j)
	}
	return p.blocks != nil && j.State() == job.Queued && p.blocks(j)
}

func everyJob(job.Job) bool { return true }

// A ProblemKind is public: monitoring goes by it.
type ProblemKind string

// The kinds of problem.
const (
	JournalProblem    ProblemKind = "journal"
	DrainingProblem   ProblemKind = "draining"
	DiskProblem       ProblemKind = "disk"
	GitHubProblem     ProblemKind = "github"
	RateLimitProblem  ProblemKind = "rate_limit"
	ProviderProblem   ProblemKind = "provider"
	ExecutorProblem   ProblemKind = "executor"
	PolicyProblem     ProblemKind = "policy"
	BudgetProblem     ProblemKind = "budget"
	QueueProblem      ProblemKind = "queue"
	RepositoryProblem ProblemKind = "repository"
	CommandProblem    ProblemKind = "command"
	JobProblem        ProblemKind = "job"
)

// ProblemKinds lists them all.
var ProblemKinds = []ProblemKind{
	JournalProblem, DrainingProblem, DiskProblem, GitHubProblem, RateLimitProblem, ProviderProblem, ExecutorProblem,
	PolicyProblem, BudgetProblem, QueueProblem, RepositoryProblem, CommandProblem, JobProblem,
}

// maxNamed is how many things one problem names.
const maxNamed = 5

// Problems returns every reason why requests are not being served now. It makes no request.
func (s *Service) Problems(now time.Time) []Problem {
	open, found, c := s.Journal.Open(), s.Intake.Status(), s.Roster.Config()
	return slices.Concat(
		hostProblems(s.Journal.Err(), s.Room(), s.draining.Load()),
		gitHubProblems(found, s.Hub.PausedUntil(forge.ForLeads), now),
		s.refusals.problems(open),
		executorProblems(c, s.Pool.Workers()),
		policyProblems(s.Policies.Failures()),
		budgetProblems(c, s.Ledger.Exhausted(now)),
		queueProblems(open, found.Waiting, c.MaxOpenJobs),
		repositoryProblems(c, found.Unreadable),
		commandProblems(c),
		jobProblems(open),
	)
}

func hostProblems(journalErr, diskErr error, draining bool) (all []Problem) {
	if journalErr != nil {
		all = append(all, Problem{
			Kind: JournalProblem, Summary: "The journal cannot be written.", Detail: journalErr.Error(), blocks: everyJob,
		})
	}
	if draining {
		all = append(all, Problem{
			Kind: DrainingProblem, Summary: "minion is shutting down.", blocks: everyJob,
			Detail: "Running jobs get five minutes to finish. Other requests wait for the next start.",
		})
	}
	if diskErr != nil {
		all = append(all, Problem{
			Kind: DiskProblem, Summary: "The disk has no room for more work.", Detail: diskErr.Error(), blocks: everyJob,
		})
	}
	return all
}

func gitHubProblems(found intake.Status, pausedUntil, now time.Time) (all []Problem) {
	if found.PollFailure != nil {
		last := "No poll has succeeded since the start."
		if !found.LastPoll.IsZero() {
			last = "The last good poll was at " + utc(found.LastPoll) + "."
		}
		all = append(all, Problem{
			Kind: GitHubProblem, Summary: "GitHub cannot be polled.", Detail: fmt.Sprintf("%s Cause: %v", last, found.PollFailure),
		})
	}
	if pausedUntil.After(now) {
		all = append(all, Problem{
			Kind: RateLimitProblem, Summary: "GitHub's rate limit is spent, or nearly.",
			Detail: "New requests are not read until " + utc(pausedUntil) + ".",
		})
	}
	return all
}

func executorProblems(c *config.Config, workers []pool.Status) []Problem {
	takesJobs := func(w pool.Status) bool { return w.State == "idle" || w.State == "busy" }
	if c.Remote.Local || c.Remote.Fleet != nil || slices.ContainsFunc(workers, takesJobs) {
		return nil
	}
	return []Problem{{
		Kind: ExecutorProblem, Summary: "No worker takes jobs.", blocks: everyJob,
		Detail: "Start one; `minion worker list` gives the state of each.",
	}}
}

func policyProblems(failures []policy.Failure) (all []Problem) {
	effects := map[abi.Hook]string{
		abi.AdmitRequest: "refuses the request", abi.AdmitToolCall: "blocks the tool call", abi.AdmitPublication: "holds the result",
	}
	for _, f := range failures {
		if effect, admits := effects[f.Hook]; admits { // one that only rewords is passed over when it fails
			all = append(all, Problem{
				Kind: PolicyProblem, Summary: fmt.Sprintf("The policy %s fails.", f.Policy),
				Detail: fmt.Sprintf("Each failure of %s %s, so check its settings. Cause: %s", f.Hook, effect, f.Cause),
			})
		}
	}
	return all
}

func budgetProblems(c *config.Config, spent []budget.Exhausted) (all []Problem) {
	for _, b := range spent {
		p := Problem{
			Kind: BudgetProblem, Summary: "Today's budget is spent.", Partial: b.Repository != 0 || b.Requester != 0,
			Detail: "Requests are refused until 00:00 UTC: " + b.Why + ".",
		}
		if b.Requester != 0 {
			p.Summary = fmt.Sprintf("Today's budget of the requester with ID %d is spent.", b.Requester)
		} else if b.Repository != 0 {
			at := slices.IndexFunc(c.Repositories, func(r config.Repository) bool { return r.RepositoryID == b.Repository })
			if at < 0 {
				continue
			}
			p.Summary = fmt.Sprintf("Today's budget of %s is spent.", c.Repositories[at].Name)
		}
		all = append(all, p)
	}
	return all
}

func queueProblems(open []job.Job, waiting []string, limit int) []Problem {
	count := 0
	for _, j := range open {
		if j.Outcome == nil {
			count++
		}
	}
	if count < limit && len(waiting) == 0 {
		return nil
	}
	p := Problem{
		Kind: QueueProblem, Summary: "The queue is full.", Partial: count < limit,
		Detail: fmt.Sprintf("It has %s, and max_open_jobs is %d.", text.Count(count, "job"), limit),
	}
	if p.Partial {
		p.Summary = "The queue's last places are kept for people who have no job in it."
	}
	if len(waiting) > 0 {
		p.Detail += " Requests wait in " + nameSome(waiting, ", ") + "."
	}
	return []Problem{p}
}

func repositoryProblems(c *config.Config, unreadable []intake.Unreadable) (all []Problem) {
	if len(c.Repositories) == 0 {
		return []Problem{{
			Kind: RepositoryProblem, Summary: "No repository is served.", Detail: "Add one under Repositories, or to the configuration file.",
		}}
	}
	var closed, causes []string
	for _, r := range c.Repositories {
		if r.DenyAll {
			closed = append(closed, r.Name)
		}
	}
	for _, u := range unreadable {
		causes = append(causes, u.Repository+": "+u.Cause)
	}
	if closed != nil {
		all = append(all, Problem{
			Kind: RepositoryProblem, Partial: len(closed) < len(c.Repositories),
			Summary: "A repository is set to admit nobody.", Detail: nameSome(closed, ", "),
		})
	}
	if causes != nil {
		all = append(all, Problem{
			Kind: RepositoryProblem, Partial: len(causes) < len(c.Repositories),
			Summary: "A repository cannot be read, so its requests wait.", Detail: nameSome(causes, "\n"),
		})
	}
	return all
}

func commandProblems(c *config.Config) (all []Problem) {
	for _, name := range slices.Sorted(maps.Keys(c.Commands)) {
		if !slices.ContainsFunc(c.Repositories, func(r config.Repository) bool { return r.Commands[name] != "" }) {
			continue
		}
		_, _, err := c.Commands[name].LoadAgent()
		if err == nil {
			_, err = c.SkillsOf(c.Commands[name])
		}
		if err != nil {
			all = append(all, Problem{
				Kind: CommandProblem, Partial: true, Summary: fmt.Sprintf("The command %s is unavailable.", name), Detail: err.Error(),
			})
		}
	}
	return all
}

// jobProblems covers the faults that only a job meets, such as a fetch or a post that fails.
func jobProblems(open []job.Job) []Problem {
	var causes []string
	for _, j := range open {
		if j.Waiting != nil && j.Waiting.Class != job.ProviderDown {
			causes = append(causes, fmt.Sprintf("Job %s: %s", j.ID, j.Waiting.Cause))
		}
	}
	if len(causes) == 0 {
		return nil
	}
	return []Problem{{
		Kind: JobProblem, Partial: true, Summary: "A job has met a fault, and will try again.", Detail: nameSome(causes, "\n"),
	}}
}

// nameSome joins the first few of a list, and counts the rest.
func nameSome(all []string, separator string) string {
	if len(all) <= maxNamed {
		return strings.Join(all, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(all[:maxNamed], separator), separator, len(all)-maxNamed)
}

func utc(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }
