package config

import (
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
)

func TestEditedAuditInstructionsHoldWhateverItsSkills(t *testing.T) {
	c, err := Parse(place, []byte(sampleTOML+"[commands.review]\n[commands.fix]\n[commands.audit]\nskills = []\n"))
	expect.NoError(t, err)
	c = c.With(Edits{Instructions: map[string]string{"audit": "Count the cents."}})
	skills, err := c.SkillsOf(c.Commands["audit"])
	expect.NoError(t, err)
	expect.Equal(t, "the last skill", skills[len(skills)-1].Text, "Count the cents.")
}
