package inert

import (
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
)

func TestOrdinaryCodeIsPostedAsItIs(t *testing.T) {
	for _, code := range []string{
		"@Override\npublic void run() {}", "    @staticmethod\n    def f(): pass", "@media (min-width: 1px) {", "@media print", "@property",
		"@Autowired private Repo repo;", "@Published var count", "@echo off", "\t@go build", "@interface Foo : NSObject", "@bot = Bot.new",
		"@param name the name", "@tailwind base;", "@impl true", "/node_modules\n/dist", "import x from '@claude/sdk'",
		"s := \"می\u200Cخواهم 👩\u200D💻 ❤\uFE0F\"",
	} {
		expect.Equal(t, "a suggestion", Suggestion(code), "```suggestion\n"+code+"\n```")
		block := "```text\n" + code + "\n```"
		expect.Equal(t, "a block", Markdown(block, repository), block)
	}
}

func TestCommandsInCodeStayHarmless(t *testing.T) {
	for code, want := range map[string]string{
		"@dependabot merge":     "> ```\n> @·dependabot merge\n> ```",
		"  @Mergifyio rebase":   "> ```\n>   @·Mergifyio rebase\n> ```",
		"@Acme-Bot ship(now)":   "> ```\n> @Acme-Bot ship(now)\n> ```",
		"@deployer ship v1.2":   "> ```\n> @deployer ship v1.2\n> ```",
		"/lgtm":                 "> ```\n> /lgtm\n> ```",
		"x() // @claude fix it": "```\nx() // @·claude fix it\n```",
	} {
		expect.Equal(t, code, strings.ReplaceAll(Suggestion(code), gap, "·"), want)
	}
	expect.Equal(t, "a span", Code("@codex review"), "`@"+gap+"codex review`")
}

func TestOrdinaryUnicodeIsUnharmed(t *testing.T) {
	for _, same := range []string{
		"1\uFE0F\u20E3 👩🏽\u200D💻 🏳\uFE0F\u200D🌈 ☺\uFE0E", "🏴\U000E0067\U000E0062\U000E0073\U000E0063\U000E0074\U000E007F",
		"می\u200Cخواهم API\u200Cها `id`\u200Cها", "क्\u200Dष ശ്\u200C", "葛\U000E0100城 \u4FAE\uFE00", "ᠮᠣ\u180Bᠩ\u180Eᠠ", "ภาษา\u200Bไทย",
		"\u200Fשלום **C**\u200E.", "مرحبا \u2066main()\u2069 \u0600١٢", "Donau\u00ADdampfer",
	} {
		expect.Equal(t, "rewritten", Markdown(same, repository), same)
		expect.Equal(t, "without gaps", Ungapped(Line(same, repository)), same)
	}
}

func TestHiddenUnicodeIsSpeltOut(t *testing.T) {
	for hiding, want := range map[string]string{
		"🏴\U000E0068\U000E0069": "E0068", "😀\uFE00\uFE01": "FE01", "a\U000E0100": "E0100", "a\u200Bb": "200B", "a\u200Fb": "200F",
		"ש\u202Eabc\u202C": "202E", "ש\u2067abc": "2067", "a\u2067b\u2069": "2067", "`ש\u2067b\u2069`": "2067", "a&#x202E;b": "202E",
	} {
		expect.Contains(t, Markdown(hiding, repository), `\u{`+want+"}")
	}
}

func TestReferencesBecomeLinks(t *testing.T) {
	link := "[#3](" + repository + "/issues/3)"
	for untrusted, want := range map[string]string{
		"Fixes #3.": "Fixes " + link + ".", "#3 (#3)": link + " (" + link + ")", "!#3": `\!` + link, link: link,
		"`#3` a/b#3 #3a #003": "`#3` a/b#·3 #·3a #·003", "[#4](" + repository + "/issues/3)": "[#4](" + repository + "/issues/4) (`" + repository + "/issues/3`)",
	} {
		expect.Equal(t, untrusted, strings.ReplaceAll(Markdown(untrusted, repository), gap, "·"), want)
	}
}

func TestFoldsAreAlwaysClosed(t *testing.T) {
	const fold = "<details><summary>Log</summary>\n\n**text**\n\n</details>"
	for untrusted, want := range map[string]string{
		fold + "\n\nafter": fold + "\n\nafter",
		"<details open>\n<summary><b>Log</b></summary>\n**text**\n</details>":        fold,
		"<details>\n\n<summary>Log</summary>\n\n**text**":                            fold,
		"<details><summary>Log</summary>\n\n**text**</details>\n\nafter":             fold + "\n\nafter",
		"<details>\n<summary>Log</summary>\n```go\na\n\nb\n```\n</details>\n\nafter": "<details><summary>Log</summary>\n\n```go\na\n\nb\n```\n\n</details>\n\nafter",
		"</details>\n\nafter":                         "after",
		"> <details>\n\nafter":                        "> <details>\n> \n> </details>\n\nafter",
		"<details><summary>@ann List<T> #1</summary>": "<details><summary>@·ann List&lt;T&gt; #·1</summary>\n\n</details>",
	} {
		expect.Equal(t, untrusted, strings.ReplaceAll(Markdown(untrusted, repository), gap, "·"), want)
	}
}
