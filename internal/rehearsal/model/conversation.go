package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/minion-appliance/minion/internal/modelapi"
)

var (
	checkoutPattern = regexp.MustCompile(`checked out at (/\S+)`)
	attemptPattern  = regexp.MustCompile(`(?m)^This is attempt \d+`)
	roundPattern    = regexp.MustCompile(`(?m)^This is round (\d+)`)
)

// FollowUp begins a message to a job that has ended.
const FollowUp = "Your task is over, and the operator has a further message."

func (c conversation) callPrefix() string { return fmt.Sprintf("run_%d_", c.round) }

// scriptFor picks the part of the script that a new round of a session follows.
func (m *Model) scriptFor(request modelapi.Request, round int) (Script, error) {
	script, err := m.Script()
	stage := stagePattern.FindStringSubmatch(strings.Join(request.Said, "\n"))
	if script = script.forStage(stage); !slices.Equal(stage, m.stage) {
		m.stage, m.verdicts = stage, 0
	}
	switch {
	case isVerdict(request.Schema):
		if m.verdicts++; m.verdicts > len(script.Verdicts) {
			return Script{}, err
		}
		return script.Verdicts[m.verdicts-1], err
	case round == 1, round > 100:
		m.verdicts = 0
	case len(script.Revisions) > 0:
		return script.Revisions[min(round-2, len(script.Revisions)-1)], err
	}
	return script, err
}

// follow returns the state of a request's conversation. It goes by the results
// that have come back, so a request that is repeated gets the same reply.
func (m *Model) follow(session string, request modelapi.Request) (conversation, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	c, round := m.conversations[session], 1
	said := strings.Join(request.Said, "\n")
	if stated := roundPattern.FindAllStringSubmatch(said, -1); stated != nil {
		round, _ = strconv.Atoi(stated[len(stated)-1][1])
	}
	if n := strings.Count(said, FollowUp); n > 0 {
		round = 100 + n
	}
	round += len(attemptPattern.FindAllString(said, -1))
	if c == nil || session == "" || round > c.round {
		script, err := m.scriptFor(request, round)
		if err != nil {
			return conversation{}, err
		}
		c = &conversation{script: script, checkout: ".", round: round}
		if named := checkoutPattern.FindStringSubmatch(said); named != nil {
			c.checkout = named[1]
		}
		if m.conversations == nil {
			m.conversations = map[string]*conversation{}
		}
		m.conversations[session] = c
	}
	c.requests++
	for _, result := range request.Results {
		if n, err := strconv.Atoi(strings.TrimPrefix(result.CallID, c.callPrefix())); err == nil {
			c.done = max(c.done, n)
		}
	}
	return *c, nil
}

// asksForSummary matches how each CLI asks for a conversation to be compacted.
var asksForSummary = regexp.MustCompile(`CONTEXT CHECKPOINT COMPACTION|create a detailed summary of (the|this) conversation`)

// Summary is what the model says when it is asked to compact.
const Summary = "The work so far has gone by the script."

func (c conversation) reply(request modelapi.Request) (reply modelapi.Reply, err error) {
	id, usage := fmt.Sprintf("%d_%d", c.round, c.requests), Usage
	switch {
	case c.requests > 1 && len(request.Said) > 0 && asksForSummary.MatchString(request.Said[len(request.Said)-1]):
		reply = modelapi.Reply{ID: id, Text: "<summary>" + Summary + "</summary>"}
	case c.done < len(c.script.Run):
		reply = modelapi.Reply{ID: id, Reasoning: c.script.Think, Text: c.script.Remark}
		reply.Call, err = request.Shell(fmt.Sprint(c.callPrefix(), c.done+1), "cd "+c.checkout+"; "+c.script.Run[c.done])
		usage.Input = cmp.Or(c.script.InputTokens, usage.Input)
	case c.done < len(c.script.Run)+len(c.script.Tools):
		use, arguments := c.script.Tools[c.done-len(c.script.Run)], json.RawMessage("{}")
		if use.Arguments != nil {
			arguments = use.Arguments
		}
		reply = modelapi.Reply{ID: id}
		if callID := fmt.Sprint(c.callPrefix(), c.done+1); use.Builtin {
			reply.Call, err = request.Builtin(callID, use.Name, arguments)
		} else {
			reply.Call, err = request.MCP(callID, cmp.Or(use.Server, "minion"), use.Name, arguments)
		}
	case c.script.Delegate != "" && c.done < len(c.script.Run)+len(c.script.Tools)+2:
		reply = modelapi.Reply{ID: id, Call: new(modelapi.Delegate(c.script.Delegate)[c.done-len(c.script.Run)-len(c.script.Tools)])}
		reply.Call.ID = fmt.Sprint(c.callPrefix(), c.done+1)
	default:
		reply = request.Answer("answer_"+id, c.script.answer(request))
	}
	reply.Usage = &usage
	return reply, err
}
