package job

// A State is a job's state as operators see it.
type State string

// The open states, then the final ones.
const (
	Held       State = "held"
	Queued     State = "queued"
	Running    State = "running"
	Publishing State = "publishing"

	Published   State = "published"
	Refused     State = "refused"
	Failed      State = "failed"
	Expired     State = "expired"
	Stopped     State = "stopped"
	Lost        State = "lost"
	Unconfirmed State = "unconfirmed"
)

// Open reports whether a job in the state has no outcome yet.
func (s State) Open() bool { return s == Held || s == Queued || s == Running || s == Publishing }

// A Reason is the class of cause for which a job ended. It is public.
type Reason string

// The reasons.
const (
	Posted           Reason = "posted"
	AlreadyPosted    Reason = "already_posted"
	AlreadyFailed    Reason = "already_failed"
	Ineligible       Reason = "ineligible"
	Blocked          Reason = "policy"
	HeldTooLong      Reason = "hold_timeout"
	WrongThread      Reason = "wrong_thread"
	ContextTooLarge  Reason = "context_too_large"
	SourceTooLarge   Reason = "source_too_large"
	SourceUnusable   Reason = "source_unsupported"
	ThreadEdited     Reason = "thread_edited"
	UnsafeFork       Reason = "unsafe_fork"
	BadChange        Reason = "change_refused"
	ChecksFailed     Reason = "checks_failed"
	BadVerdict       Reason = "invalid_verdict"
	SetupFailed      Reason = "setup_failed"
	BadReport        Reason = "invalid_report"
	PartialReport    Reason = "incomplete_report"
	NotClean         Reason = "clean_reviews"
	PrivateInAnswer  Reason = "private_in_answer"
	CallLost         Reason = "call_lost"
	OutOfTime        Reason = "deadline"
	Inactive         Reason = "inactivity"
	WaitedTooLong    Reason = "queue_timeout"
	StoppedByPerson  Reason = "stopped"
	Shutdown         Reason = "shutdown"
	OutOfBudget      Reason = "budget"
	NoBudgetLeft     Reason = "no_budget_left"
	RecordsTooLarge  Reason = "records_too_large"
	CallFailed       Reason = "call_failed"
	ModelRefused     Reason = "model_refused"
	SandboxLimit     Reason = "sandbox_limit"
	BadAnswer        Reason = "invalid_answer"
	AnswerTooLarge   Reason = "answer_too_large"
	SecretInAnswer   Reason = "secret_in_answer"
	OutOfAttempts    Reason = "attempts"
	WriteRefused     Reason = "write_rejected"
	WriteUnknown     Reason = "write_unconfirmed"
	NotPublished     Reason = "publish_timeout"
	NothingToReview  Reason = "nothing_to_review"
	Internal         Reason = "internal"
	NothingToAddress Reason = "nothing_to_address"
	BadTaskList      Reason = "task_list"
	UnderWay         Reason = "under_way"
	NeedsAnswer      Reason = "question"
)

const again = " Post a new command to try again."

// meanings gives each reason its final state and its fixed reply. A reason
// without a reply gets none: the source is ineligible, or a post may be there.
var meanings = map[Reason]struct {
	state State
	reply string
}{
	Posted:           {Published, ""},
	AlreadyPosted:    {Published, ""},
	AlreadyFailed:    {Failed, ""},
	WriteUnknown:     {Unconfirmed, ""},
	Ineligible:       {Refused, ""},
	Blocked:          {Refused, "A policy of this bot does not allow it."},
	HeldTooLong:      {Expired, "It needed an operator's approval, and got none within a week."},
	WrongThread:      {Refused, "This command does not work on this kind of thread."},
	ContextTooLarge:  {Refused, "The title, description and notes are too long. Shorten them and post a new command."},
	SourceTooLarge:   {Refused, "The repository is larger than this bot takes."},
	SourceUnusable:   {Refused, "The commit cannot be worked on."},
	ThreadEdited:     {Refused, "The title or description was edited after the command. Read it as it is now, and post a new command."},
	UnsafeFork:       {Refused, "The bot's fork is not safe to push to. Its operator can see why with `minion check`."},
	BadChange:        {Failed, "The change breaks a rule of this bot, so it was not pushed."},
	ChecksFailed:     {Failed, "The change did not pass the required checks, so it was not pushed."},
	BadVerdict:       {Failed, "The critic did not give a usable verdict." + again},
	SetupFailed:      {Failed, "The repository's checks could not be set up, so no model was called." + again},
	BadReport:        {Failed, "The audit's report is not valid, so none of it was posted." + again},
	PartialReport:    {Failed, "The audit was not finished, so none of it was posted." + again},
	NotClean:         {Failed, "The change did not get the clean reviews that it needs, so it was not pushed."},
	PrivateInAnswer:  {Failed, "The answer repeated the models' private discussion, so it was not posted."},
	CallLost:         {Lost, "The bot was interrupted while the model was working, and it never repeats paid work on its own." + again},
	OutOfTime:        {Expired, "The job ran out of time." + again},
	Inactive:         {Expired, "The model stopped making progress." + again},
	WaitedTooLong:    {Expired, "The request waited too long for its turn." + again},
	StoppedByPerson:  {Stopped, "The job was stopped on request."},
	Shutdown:         {Stopped, "The bot was shut down while the model was working." + again},
	OutOfBudget:      {Failed, "A budget ran out before the job had an answer."},
	NoBudgetLeft:     {Refused, "A budget of this bot has run out, so the job was not started."},
	RecordsTooLarge:  {Failed, "The job did more than the bot keeps a record of."},
	CallFailed:       {Failed, "The model call failed." + again},
	ModelRefused:     {Failed, "The model's provider refused this task under its usage policy."},
	SandboxLimit:     {Failed, "The job went over a limit of its sandbox."},
	BadAnswer:        {Failed, "The model's answer did not have the required form, so it was not posted." + again},
	AnswerTooLarge:   {Failed, "The answer is too long to post. The bot's operator can read it."},
	SecretInAnswer:   {Failed, "The answer contained a secret, so it was not posted."},
	OutOfAttempts:    {Failed, "The job could not be started." + again},
	WriteRefused:     {Failed, "GitHub rejected the answer. The bot's operator can read it, and can try again."},
	NotPublished:     {Expired, "GitHub did not take the answer for a week. The bot's operator can still publish it."},
	NothingToReview:  {Refused, "There is nothing to review."},
	NothingToAddress: {Refused, "No writer has an unresolved review thread here, no check has failed, and the command has no notes."},
	BadTaskList:      {Refused, "The description needs a list of open tasks, each on a line such as `- [ ] Add a test`."},
	UnderWay:         {Refused, "Another job is delivering this issue. Wait for its reply."},
	NeedsAnswer:      {Failed, "The model has a question."},
	Internal:         {Failed, "The job failed." + again},
}

// State is the final state of a job that ended for this reason.
func (r Reason) State() State { return meanings[r].state }

// Reply is what the requester is told, or "" if nothing may be posted.
func (r Reason) Reply() string { return meanings[r].reply }
