package modelapi

// Usage counts tokens. The four kinds do not overlap.
type Usage struct {
	Input         int64 `json:"input_tokens"` // neither read from the cache nor written to it
	CacheRead     int64 `json:"cached_input_tokens"`
	CacheCreation int64 `json:"cache_creation_input_tokens"`
	Output        int64 `json:"output_tokens"` // reasoning included
	// Incomplete says that a response gave no count, and an estimate stands in.
	Incomplete bool `json:"incomplete"`
	// Reported says that a count is a CLI's word, and was not measured by the broker.
	Reported bool `json:"cli_reported"`
	// LongContext is the part of the counts that was billed at the higher rates of a long context.
	LongContext Counts `json:"long_context,omitzero"`
}

// Counts are tokens of the four kinds.
type Counts struct {
	Input         int64 `json:"input_tokens"`
	CacheRead     int64 `json:"cached_input_tokens"`
	CacheCreation int64 `json:"cache_creation_input_tokens"`
	Output        int64 `json:"output_tokens"`
}

func (c Counts) plus(d Counts) Counts {
	return Counts{c.Input + d.Input, c.CacheRead + d.CacheRead, c.CacheCreation + d.CacheCreation, c.Output + d.Output}
}

// longContextTokens is the input above which OpenAI bills a whole request at higher rates.
const longContextTokens = 272_000

// Tiered returns the usage of one response with LongContext filled in.
func (u Usage) Tiered(p Provider) Usage {
	if p == Codex && u.Total()-u.Output > longContextTokens {
		u.LongContext = Counts{u.Input, u.CacheRead, u.CacheCreation, u.Output}
	}
	return u
}

// Plus adds two counts.
func (u Usage) Plus(v Usage) Usage {
	return Usage{
		Input: u.Input + v.Input, CacheRead: u.CacheRead + v.CacheRead,
		CacheCreation: u.CacheCreation + v.CacheCreation, Output: u.Output + v.Output,
		Incomplete: u.Incomplete || v.Incomplete, Reported: u.Reported || v.Reported,
		LongContext: u.LongContext.plus(v.LongContext),
	}
}

// Since returns what was added to an earlier running total.
func (u Usage) Since(earlier Usage) Usage {
	u.Input, u.Output = max(0, u.Input-earlier.Input), max(0, u.Output-earlier.Output)
	u.CacheRead, u.CacheCreation = max(0, u.CacheRead-earlier.CacheRead), max(0, u.CacheCreation-earlier.CacheCreation)
	return u
}

// Total is the number of tokens of all kinds.
func (u Usage) Total() int64 { return u.Input + u.CacheRead + u.CacheCreation + u.Output }

// Charge is what counts against a budget. A cache read counts a tenth, which
// errs on the high side: the newest models charge a twentieth or less.
func (u Usage) Charge() int64 { return u.Input + u.CacheRead/10 + u.CacheCreation + u.Output }

// WireUsage is the usage object of either API. They share two names, but
// OpenAI's input count includes the cached tokens and Anthropic's does not.
type WireUsage struct {
	Input  *int64 `json:"input_tokens,omitempty"`
	Output *int64 `json:"output_tokens,omitempty"`

	CacheRead     *int64 `json:"cache_read_input_tokens,omitempty"`     // Anthropic
	CacheCreation *int64 `json:"cache_creation_input_tokens,omitempty"` // Anthropic

	Details *inputDetails `json:"input_tokens_details,omitempty"` // OpenAI
	Total   *int64        `json:"total_tokens,omitempty"`         // OpenAI
}

type inputDetails struct {
	CacheRead     int64 `json:"cached_tokens"`
	CacheCreation int64 `json:"cache_write_tokens"`
}

// Over returns u with the counts that w states. A stream repeats its counts as
// running totals, and may leave out those that have not changed.
func (w WireUsage) Over(u Usage) Usage {
	set := func(count, stated *int64) {
		if stated != nil {
			*count = max(0, *stated)
		}
	}
	set(&u.Input, w.Input)
	set(&u.Output, w.Output)
	set(&u.CacheRead, w.CacheRead)
	set(&u.CacheCreation, w.CacheCreation)
	if w.Details != nil {
		set(&u.CacheRead, &w.Details.CacheRead)
		set(&u.CacheCreation, &w.Details.CacheCreation)
		u.Input = max(0, u.Input-u.CacheRead-u.CacheCreation)
	}
	return u
}
