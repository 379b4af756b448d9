// Package policykit starts, builds and tests policy projects.
package policykit

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/policyhooks"
)

// The templates' files end in .tmpl, so that no toolchain takes them for this project's.
//
//go:embed all:templates
var templates embed.FS

// Languages lists those that have a template, the default first.
var Languages = []string{"go", "rust", "assemblyscript"}

// Examples lists the Go policies that a project can start from.
func Examples() (names []string) {
	entries, _ := fs.ReadDir(policyhooks.Files(), "examples") // it is compiled in
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// A project holds files by their slash-separated paths.
type project map[string][]byte

// take adds the files below from, at the same places below to.
func (p project) take(files fs.FS, from, to string) {
	_ = fs.WalkDir(files, from, func(name string, entry fs.DirEntry, err error) error { // they are compiled in
		if err == nil && !entry.IsDir() && !strings.HasSuffix(name, "_test.go") {
			p[path.Join(to, strings.TrimSuffix(strings.TrimPrefix(name, from), ".tmpl"))], err = fs.ReadFile(files, name)
		}
		return err
	})
}

// New writes a project into dir, which must be new or empty. example may be empty.
func New(dir, language, example string) error {
	switch {
	case !slices.Contains(Languages, language):
		return fmt.Errorf("there is no template for %q; choose one of %s", language, strings.Join(Languages, ", "))
	case example != "" && !slices.Contains(Examples(), example):
		return fmt.Errorf("there is no example %q; choose one of %s", example, strings.Join(Examples(), ", "))
	case example != "" && language != "go":
		return errors.New("the examples are in Go; leave out --lang")
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() != ".git" }) {
		return fmt.Errorf("%s is not empty; choose a new folder", dir)
	}
	p := project{}
	p.take(templates, "templates/common", "")
	p.take(templates, "templates/"+language, "")
	p.take(policyhooks.Files(), "abi/samples", "samples")
	p.take(policyhooks.Files(), "abi/schemas", "schemas")
	if language == "go" {
		sdk := project{}
		sdk.take(policyhooks.Files(), "abi", "sdk/policyhooks/abi")
		sdk.take(policyhooks.Files(), "pdk", "sdk/policyhooks/pdk")
		maps.DeleteFunc(sdk, func(name string, _ []byte) bool { return path.Ext(name) != ".go" })
		maps.Copy(p, sdk)
	}
	if example != "" {
		delete(p, "policy_test.go")
		p.take(policyhooks.Files(), "examples/"+example, "")
	}
	for name, content := range p {
		file := filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(file, content, 0o644); err != nil {
			return err
		}
	}
	return nil
}
