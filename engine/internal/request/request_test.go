package request

import (
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
)

func TestParse(t *testing.T) {
	type parsed struct {
		command, notes string
		denied         Denial
	}
	plain := parsed{command: "review"}
	for body, want := range map[string]parsed{
		"@kit review":                         plain,
		"@KIT Review":                         plain,
		" \t\r\n\n   @kit  review \t\r\n":     plain,
		"@kit review\rone\r\ntwo\n":           {"review", "one\ntwo", ""},
		"@kit review\n> @kit fix":             {"review", "> @kit fix", ""},
		"@kit review\n@kit deploy":            {"review", "@kit deploy", ""},
		"@kit review\n@kit fix the tests too": {"review", "@kit fix the tests too", ""},
		"":                                    {denied: NotACommand},
		"@kit":                                {denied: NotACommand},
		"@kit review now":                     {denied: NotACommand},
		"Please\n@kit review":                 {denied: NotACommand},
		"@kitten review":                      {denied: NotACommand},
		"@\u212Ait review":                    {denied: NotACommand},
		"\u00A0\n@kit review":                 {denied: NotACommand},
		"> @kit review":                       {denied: NotACommand},
		"```\n@kit review\n```":               {denied: NotACommand},
		"<!--\n@kit review\n-->":              {denied: NotACommand},
		"    @kit review":                     {denied: NotACommand},
		" \t@kit review":                      {denied: NotACommand},
		"@kit deploy":                         {denied: NotEnabled},
		"@kit review\n@kit review":            {denied: Ambiguous},
		"@kit review\n```\n@KIT fix\n```":     {denied: Ambiguous},
		"@kit review\n<!--\r@kit fix\r-->":    {denied: Ambiguous},
		"@kit review\n\n        @kit fix":     {denied: Ambiguous},
	} {
		command, notes, denied := Parse(body, "Kit", []string{"review", "fix"})
		expect.Equal(t, body, parsed{command, notes, denied}, want)
	}
}

func TestMentions(t *testing.T) {
	for body, want := range map[string]bool{"hi @KIT.": true, "@kit": true, "@kitten": false, "@kit-two and @kit": true, "kit": false} {
		expect.Equal(t, body, Mentions(body, "kit"), want)
	}
}

func TestPermits(t *testing.T) {
	rule, author := Rule{Commands: map[string]Permission{"review": Write, "fix": Maintain}}, Account{ID: 7}
	for _, c := range []struct {
		grant   Grant
		command string
		want    Denial
	}{
		{Grant{7, Write}, "review", ""},
		{Grant{7, Admin}, "fix", ""},
		{Grant{7, Write}, "fix", NoPermission},
		{Grant{7, "read"}, "review", NoPermission},
		{Grant{7, ""}, "unknown", NoPermission},
		{Grant{8, Admin}, "review", NoPermission}, // the login has passed to someone else
	} {
		expect.Equal(t, c.command+" with "+string(c.grant.Permission), rule.Permits(c.grant, author, c.command), c.want)
	}
}

// Markers on GitHub hold the key, so it can never change.
func TestKeyIsFixed(t *testing.T) {
	r := Request{Repository: Repository{ID: 1001, Name: "any/name"}, Source: Source{Kind: Comment, ID: 3000000003}, Command: "review"}
	expect.Equal(t, "key", r.Key(), "eaa85b089377ffd1de4007e6")
	other := r
	if other.Source.Kind = LineComment; other.Key() == r.Key() {
		t.Error("two kinds of source with one ID share a key")
	}
}

func TestIsRepositoryName(t *testing.T) {
	for name, want := range map[string]bool{"acme/.github": true, "a-b/c_d.e": true, "a/..": false, "a/b/../../user": false, "a": false, "a/b?x": false} {
		expect.Equal(t, name, IsRepositoryName(name), want)
	}
}
