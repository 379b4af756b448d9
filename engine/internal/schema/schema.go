// Package schema compiles an agent's JSON Schemas, which can refer to nothing but their own files.
package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"github.com/tidwall/gjson"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/minion-appliance/minion/internal/text"
)

// The names of files start with one of these.
const (
	Own    = "own/"
	Shared = "_shared/"
)

// Output is the file of an agent's output.
const Output = Own + "output-schema.json"

const base = "minion:///"

// A Schema is ready to check documents.
type Schema struct {
	// Files are all that it is made of.
	Files    map[string]json.RawMessage
	compiled *jsonschema.Schema
}

// An Error is a fault in a schema, or a rule of one that a document breaks.
type Error struct {
	File  string
	Line  int
	Cause string
	// Field is the top-level member of the document that is at fault, if there is one.
	Field string
}

func (e *Error) Error() string { return e.Cause }

type loader struct {
	files map[string]json.RawMessage
	read  func(name string) ([]byte, error)
}

func (l loader) Load(address string) (any, error) {
	name := fileOf(address)
	if !strings.HasPrefix(address, base) || !fs.ValidPath(name) || (!strings.HasPrefix(name, Own) && !strings.HasPrefix(name, Shared)) {
		return nil, errors.New("only #…, a file of this folder and one in ../_shared can be referred to")
	}
	data, err := l.read(name)
	if err != nil {
		return nil, err
	}
	if syntax, bad := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); bad {
		line := lineAt(data, int(syntax.Offset)-1)
		return nil, &Error{File: name, Line: line, Cause: text.SyntaxCause(data, line, syntax.Error())}
	}
	l.files[name] = data
	return jsonschema.UnmarshalJSON(bytes.NewReader(data))
}

func fileOf(address string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(address, base), "#")
	if plain, err := url.PathUnescape(name); err == nil {
		return plain
	}
	return name
}

// Compile reads a schema of draft 2020-12. The error is an [*Error].
func Compile(name string, read func(name string) ([]byte, error)) (*Schema, error) {
	s, compiler := &Schema{Files: map[string]json.RawMessage{}}, jsonschema.NewCompiler()
	compiler.UseLoader(loader{s.Files, read})
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.AssertFormat()
	var err error
	if s.compiled, err = compiler.Compile(base + name); err != nil {
		return nil, s.explain(name, err)
	}
	if broken, ok := errors.AsType[*jsonschema.ValidationError](s.compiled.Validate(map[string]any{})); ok { // only a document shows a cycle
		for _, leaf := range leaves(broken) {
			if _, endless := leaf.ErrorKind.(*kind.RefCycle); endless {
				return nil, &Error{File: name, Line: lineAt(s.Files[name], bytes.Index(s.Files[name], []byte(`"$ref"`))), Cause: "its references lead in a circle"}
			}
		}
	}
	return s, nil
}

// Frozen compiles the Files of an agent's output again.
func Frozen(files map[string]json.RawMessage) (*Schema, error) {
	return Compile(Output, func(name string) ([]byte, error) { return files[name], nil })
}

var reference = regexp.MustCompile(`"\$(?:ref|dynamicRef|schema)"\s*:\s*"([^"]+)"`)

func (s *Schema) explain(name string, err error) *Error {
	cause := err
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		if broken, ok := errors.AsType[*jsonschema.ValidationError](invalid.Err); ok {
			first, name := leaves(broken)[0], fileOf(invalid.URL)
			return &Error{File: name, Line: lineOf(s.Files[name], first.InstanceLocation), Cause: describe(first)}
		}
	} else if load, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		if own, ok := errors.AsType[*Error](load.Err); ok {
			return own
		}
		cause = load.Err
	}
	for _, file := range slices.Sorted(maps.Keys(s.Files)) {
		for _, at := range reference.FindAllSubmatchIndex(s.Files[file], -1) {
			target := string(s.Files[file][at[2]:at[3]])
			if last, _, _ := strings.Cut(strings.TrimLeft(target, "./#"), "#"); last != "" && strings.Contains(err.Error(), last) {
				return &Error{File: file, Line: lineAt(s.Files[file], at[0]), Cause: fmt.Sprintf("%q cannot be followed: %s", target, plain(cause))}
			}
		}
	}
	return &Error{File: name, Line: 1, Cause: plain(cause)}
}

func plain(err error) string { return text.Line(strings.ReplaceAll(err.Error(), base+Own, ""), 300) }

// Check returns the rules that a JSON document breaks.
func (s *Schema) Check(document []byte) (faults []*Error) {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(document))
	if err != nil {
		return []*Error{{Cause: "it is not JSON: " + plain(err)}}
	}
	broken, ok := errors.AsType[*jsonschema.ValidationError](s.compiled.Validate(value))
	if !ok {
		return nil
	}
	for _, leaf := range leaves(broken) {
		_, pointer, _ := strings.Cut(leaf.SchemaURL, "#")
		fault := &Error{File: fileOf(leaf.SchemaURL), Cause: describe(leaf)}
		if fault.Line = lineOf(s.Files[fault.File], append(strings.Split(pointer, "/")[1:], leaf.ErrorKind.KeywordPath()...)); len(leaf.InstanceLocation) > 0 {
			fault.Field = leaf.InstanceLocation[0]
		}
		faults = append(faults, fault)
	}
	slices.SortFunc(faults, func(a, b *Error) int { return strings.Compare(a.Cause, b.Cause) })
	return faults
}

func leaves(e *jsonschema.ValidationError) (all []*jsonschema.ValidationError) {
	for _, cause := range e.Causes {
		all = append(all, leaves(cause)...)
	}
	if all == nil {
		return append(all, e)
	}
	return all
}

func describe(e *jsonschema.ValidationError) string {
	return text.Line(strings.TrimPrefix(strings.Join(e.InstanceLocation, ".")+": ", ": ")+e.ErrorKind.LocalizedString(message.NewPrinter(language.English)), 300)
}

// lineOf goes as far along a path as the document does.
func lineOf(data []byte, path []string) int {
	var escaped []string
	offset := 0
	for _, step := range path {
		escaped = append(escaped, gjson.Escape(step))
		offset = max(offset, gjson.GetBytes(data, strings.Join(escaped, ".")).Index)
	}
	return lineAt(data, offset)
}

func lineAt(data []byte, offset int) int {
	return 1 + bytes.Count(data[:max(0, min(offset, len(data)))], []byte("\n"))
}
