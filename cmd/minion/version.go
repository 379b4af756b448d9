package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/store"
	"github.com/minion-appliance/minion/internal/tools"
)

type versionInfo struct {
	Version     string `json:"version"`
	Go          string `json:"go"`
	StoreFormat int    `json:"store_format"`
	Codex       string `json:"codex"`
	Claude      string `json:"claude"`
}

// packagedVersion is set by the linker, in a build that has no Git history to read.
var packagedVersion string

func currentVersion() versionInfo {
	v := versionInfo{"(devel)", runtime.Version(), store.Format, tools.Version(modelapi.Codex), tools.Version(modelapi.Claude)}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		v.Version = build.Main.Version
	}
	v.Version = cmp.Or(packagedVersion, v.Version)
	return v
}

func versionCommand() *cobra.Command {
	var asJSON bool
	return jsonFlag(&cobra.Command{
		Use: "version", Short: "Print the version, the store format and the pinned CLIs", Args: cobra.NoArgs,
		RunE: verb(func([]string) error {
			v := currentVersion()
			if asJSON {
				return printJSON(v)
			}
			fmt.Printf("minion %s (%s; store format %d; pins codex %s and claude %s)\n", v.Version, v.Go, v.StoreFormat, v.Codex, v.Claude)
			return nil
		}),
	}, &asJSON)
}
