package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// A document is a parsed file of either syntax.
type document struct {
	tree table
	// lines holds the line of each key, by a path such as "repositories[0].id".
	lines map[string]int
}

// A table holds what the parsers give: strings, numbers, booleans, times,
// lists and further tables. Only decode looks inside.
type table = map[string]any

// A syntaxError is a file that cannot be parsed at all.
type syntaxError struct {
	line  int
	cause string
}

func (e *syntaxError) Error() string { return e.cause }

func member(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

func element(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }

// line finds a path, or else the nearest thing that contains it.
func (d document) line(path string) int {
	for path != "" {
		if line, ok := d.lines[path]; ok {
			return line
		}
		path = path[:max(0, strings.LastIndexAny(path, ".["))]
	}
	return 1
}

func lineAt(data []byte, offset int) int {
	return 1 + bytes.Count(data[:min(offset, len(data))], []byte("\n"))
}

func parse(data []byte) (document, error) {
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return parseJSON(data)
	}
	return parseTOML(data)
}

func parseTOML(data []byte) (document, error) {
	d := document{lines: map[string]int{}}
	if err := toml.Unmarshal(data, &d.tree); err != nil {
		problem := &syntaxError{1, strings.TrimPrefix(err.Error(), "toml: ")}
		if at, ok := errors.AsType[*toml.DecodeError](err); ok {
			problem.line, _ = at.Position()
		}
		return d, problem
	}
	index := tomlIndex{data: data, lines: d.lines, tables: map[string]int{}, line: 1}
	var parser unstable.Parser
	parser.Reset(data)
	for section := ""; parser.NextExpression(); {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			index.value(index.key(section, node), node.Value())
		} else {
			section = index.key("", node)
		}
	}
	return d, nil
}

// A tomlIndex records where keys stand, as they are met in order.
type tomlIndex struct {
	data         []byte
	lines        map[string]int
	tables       map[string]int // how many entries each array of tables has so far
	offset, line int
}

func (x *tomlIndex) mark(path string, node *unstable.Node) {
	if offset := int(node.Raw.Offset); offset > x.offset {
		x.line += bytes.Count(x.data[x.offset:offset], []byte("\n"))
		x.offset = offset
	}
	if _, known := x.lines[path]; !known {
		x.lines[path] = x.line
	}
}

func (x *tomlIndex) key(path string, node *unstable.Node) string {
	for parts := node.Key(); parts.Next(); {
		path = member(path, string(parts.Node().Data))
		x.mark(path, parts.Node())
		if node.Kind == unstable.ArrayTable && parts.IsLast() {
			x.tables[path]++
		}
		if n := x.tables[path]; n > 0 {
			path = element(path, n-1)
			x.mark(path, parts.Node())
		}
	}
	return path
}

func (x *tomlIndex) value(path string, node *unstable.Node) {
	x.mark(path, node)
	children := node.Children()
	for i := 0; children.Next(); i++ {
		if child := children.Node(); node.Kind == unstable.InlineTable {
			x.value(x.key(path, child), child.Value())
		} else {
			x.value(element(path, i), child)
		}
	}
}

func parseJSON(data []byte) (document, error) {
	d := document{lines: map[string]int{}}
	in := json.NewDecoder(bytes.NewReader(data))
	in.UseNumber()
	if err := in.Decode(&d.tree); err != nil {
		offset := len(data)
		if at, ok := errors.AsType[*json.SyntaxError](err); ok {
			offset = int(at.Offset) - 1
		}
		return d, &syntaxError{lineAt(data, offset), "this is not valid JSON: " + err.Error()}
	}
	if _, err := in.Token(); !errors.Is(err, io.EOF) {
		return d, &syntaxError{lineAt(data, int(in.InputOffset())), "there is text after the closing brace; remove it"}
	}
	index := jsonIndex{in: json.NewDecoder(bytes.NewReader(data)), data: data, lines: d.lines, line: 1}
	return d, index.value("")
}

// A jsonIndex records where keys stand in a document that is known to be valid.
type jsonIndex struct {
	in           *json.Decoder
	data         []byte
	lines        map[string]int
	offset, line int
}

func (x *jsonIndex) token() json.Token {
	token, _ := x.in.Token()
	end := int(x.in.InputOffset())
	x.line += bytes.Count(x.data[x.offset:end], []byte("\n"))
	x.offset = end
	return token
}

func (x *jsonIndex) value(path string) error {
	opening, nested := x.token().(json.Delim)
	x.lines[path] = x.line
	for i := 0; nested && x.in.More(); i++ {
		child := element(path, i)
		if opening == '{' {
			child = member(path, fmt.Sprint(x.token()))
			if _, repeated := x.lines[child]; repeated {
				return &syntaxError{x.line, child + " is set twice; remove one"}
			}
		}
		if err := x.value(child); err != nil {
			return err
		}
	}
	if nested {
		x.token()
	}
	return nil
}
