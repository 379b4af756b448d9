//go:build man

package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

// Only `make dist` has this verb, which keeps its libraries out of the program.
func init() {
	buildVerbs = append(buildVerbs, &cobra.Command{Use: "man DIR", Hidden: true, Args: cobra.ExactArgs(1), RunE: func(c *cobra.Command, args []string) error {
		c.Root().DisableAutoGenTag = true
		return doc.GenManTree(c.Root(), &doc.GenManHeader{Section: "1", Source: "minion"}, args[0])
	}})
}
