package main

import (
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
)

func TestOlderSpellings(t *testing.T) {
	for old, want := range map[string]string{
		"-config c.json":                        "serve --config=c.json",
		"-config=c.json -oneshot":               "once --config=c.json",
		"-mode=orchestrate -oneshot -config c":  "once --config=c",
		"--check -oneshot=false":                "check",
		"-config c -install-skills":             "skills install --config=c",
		"-mode hash":                            "hash",
		"-mode=remote-execute -config=w.json":   "worker --config=w.json",
		"usage -group-by day,repo -json":        "usage --group-by day,repo --json",
		"--config c jobs list -h":               "--config=c jobs list -h",
		"rehearse --dir ./-x --script=-oneshot": "rehearse --dir ./-x --script=-oneshot",
		"--help":                                "--help",
		"":                                      "",
	} {
		got, err := modernArguments(strings.Fields(old))
		expect.NoError(t, err)
		expect.Equal(t, old, strings.Join(got, " "), want)
	}
	for old, want := range map[string]string{"-mode=execute": "not a mode", "-check -oneshot": "cannot be combined"} {
		_, err := modernArguments(strings.Fields(old))
		expect.Error(t, err, want)
	}
}
