// Package folder reads, makes and installs the folders that define agents.
package folder

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/minion-appliance/minion/engine/internal/schema"
	"github.com/minion-appliance/minion/internal/text"
)

const (
	promptFile, instructionsFile = "prompt.md", "instructions.md"
	inputFile                    = schema.Own + "input-schema.json"
	preambleFile                 = schema.Shared + "preamble.md"
	maxFileBytes                 = 128 << 10
)

// IsName reports whether an agent may be called so.
var IsName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,63}$`).MatchString

// An Agent is a folder that has been checked.
type Agent struct {
	Name, Dir string
	About
	// Warnings name what has no effect.
	Warnings []string

	text          string
	files         map[string]string // the optional parts of text, by name
	input, output *schema.Schema    // nil for none
}

// Load reads a folder. An error names the file and the line.
func Load(dir string) (*Agent, error) {
	for {
		before, err := os.Stat(dir)
		if err != nil || !before.IsDir() {
			return nil, fmt.Errorf("there is no agent in %s; `minion agent new` makes one, and `minion agent list` shows the others", dir)
		}
		a := &Agent{Name: filepath.Base(dir), Dir: dir}
		err = a.load()
		if after, _ := os.Stat(dir); os.SameFile(before, after) { // or it was upgraded meanwhile
			return a, err
		}
	}
}

func (a *Agent) path(name string) string {
	if own, ok := strings.CutPrefix(name, schema.Own); ok {
		return filepath.Join(a.Dir, own)
	}
	return filepath.Join(filepath.Dir(a.Dir), name)
}

func (a *Agent) read(name string) ([]byte, error) {
	path := a.path(name)
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxFileBytes) {
		return nil, fmt.Errorf("%s must be a file of at most %d KiB", path, maxFileBytes>>10)
	}
	data, err := os.ReadFile(path)
	data = bytes.ReplaceAll(bytes.ReplaceAll(text.UTF8(data), []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("%s:%d: this is not UTF-8 text; save the file as that", path, i+1)
		}
	}
	return data, err
}

func (a *Agent) load() error {
	prompt, err := a.read(schema.Own + promptFile)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s has no %s; name the agent's own folder", a.Dir, promptFile)
	} else if err != nil {
		return err
	}
	body, err := a.readFrontMatter(prompt)
	before, _ := strings.CutSuffix(strings.TrimRightFunc(string(prompt), unicode.IsSpace), body)
	errs := []error{err, a.checkPlaceholders(schema.Own+promptFile, body, 1+strings.Count(before, "\n"))}
	var parts []string
	a.files = map[string]string{}
	for _, name := range []string{preambleFile, schema.Own + instructionsFile} {
		data, err := a.read(name)
		if !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err, a.checkPlaceholders(name, string(data), 1))
		}
		if part := strings.TrimSpace(string(data)); part != "" {
			parts, a.files[name] = append(parts, part), part
		}
	}
	a.text = strings.Join(append(parts, body), "\n\n")
	var inputErr, outputErr error
	a.input, inputErr = a.compile(inputFile)
	a.output, outputErr = a.compile(schema.Output)
	return errors.Join(append(errs, inputErr, outputErr)...)
}

func (a *Agent) compile(name string) (*schema.Schema, error) {
	if _, err := os.Lstat(a.path(name)); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	compiled, err := schema.Compile(name, func(name string) ([]byte, error) {
		data, err := a.read(name)
		if name == schema.Output && json.Valid(data) {
			data = withoutRetrospective(data)
		}
		return data, err
	})
	if fault, ok := errors.AsType[*schema.Error](err); ok {
		return nil, fmt.Errorf("%s:%d: %w", a.path(fault.File), fault.Line, fault)
	}
	return compiled, err
}

// withoutRetrospective drops what minih's schemas say of it, since it is private
// and no part of the output. Every line stays where it is.
func withoutRetrospective(data []byte) []byte {
	paths := []string{"properties.retrospective"}
	if at := slices.IndexFunc(gjson.GetBytes(data, "required").Array(), func(r gjson.Result) bool { return r.Str == "retrospective" }); at >= 0 {
		paths = append(paths, fmt.Sprint("required.", at))
	}
	for _, path := range paths {
		shorter, _ := sjson.DeleteBytes(data, path) // the path is sound
		cut := 0
		for cut < len(shorter) && shorter[cut] == data[cut] {
			cut++
		}
		if lost := bytes.Count(data, []byte("\n")) - bytes.Count(shorter, []byte("\n")); lost > 0 {
			cut = 1 + bytes.LastIndexAny(shorter[:cut], "\n") // a line break is never within a string
			shorter = slices.Insert(shorter, cut, bytes.Repeat([]byte("\n"), lost)...)
		}
		data = shorter
	}
	return data
}
