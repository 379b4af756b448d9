package audit

import (
	"bytes"
	"encoding/json"
	"strconv"
	"unicode"
	"unicode/utf16"
)

const (
	maxDepth = 64
	maxItems = 1000
	maxUnits = 10000
)

// parse reads a JSON file, refusing what two readers could understand
// differently. Its outermost array may have topItems items.
func parse(files map[string][]byte, name string, topItems int) (any, error) {
	data, err := content(files, name)
	if err != nil {
		return nil, err
	}
	at := place{file: name}
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		return nil, at.invalid("the file is not JSON: %v", err)
	}
	if offset, found := loneSurrogate(data); found {
		return nil, at.invalid("there is a lone surrogate at byte %d", offset)
	}
	p := parser{tokens: json.NewDecoder(bytes.NewReader(data)), file: name}
	return p.value(topItems)
}

// A parser reads numbers as float64, which spares the schema exact arithmetic
// on an exponent of the sandbox's choosing.
type parser struct {
	tokens *json.Decoder
	file   string
	steps  []any // the way to the value being read
}

func (p *parser) invalid(format string, args ...any) error {
	return place{file: p.file}.in(p.steps...).invalid(format, args...)
}

func (p *parser) token() (json.Token, error) {
	token, err := p.tokens.Token()
	if err != nil {
		return nil, p.invalid("%v", err)
	}
	return token, nil
}

func (p *parser) value(items int) (any, error) {
	token, err := p.token()
	opening, nested := token.(json.Delim)
	switch {
	case !nested:
		return token, err
	case len(p.steps) >= maxDepth:
		return nil, p.invalid("nested more than %d deep", maxDepth)
	case opening == '[':
		return p.array(items)
	}
	return p.object()
}

func (p *parser) child(step any) (any, error) {
	p.steps = append(p.steps, step)
	value, err := p.value(maxItems)
	p.steps = p.steps[:len(p.steps)-1]
	return value, err
}

func (p *parser) array(limit int) (any, error) {
	array := []any{}
	for p.tokens.More() {
		if len(array) == limit {
			return nil, p.invalid("more than %d items", limit)
		}
		item, err := p.child(len(array))
		if err != nil {
			return nil, err
		}
		array = append(array, item)
	}
	_, err := p.token()
	return array, err
}

func (p *parser) object() (any, error) {
	object := map[string]any{}
	for p.tokens.More() {
		token, err := p.token()
		if err != nil {
			return nil, err
		}
		key, _ := token.(string)
		if _, repeated := object[key]; repeated {
			return nil, p.invalid("duplicate key %q", key)
		}
		if object[key], err = p.child(key); err != nil {
			return nil, err
		}
	}
	_, err := p.token()
	return object, err
}

// loneSurrogate searches valid JSON, because the decoder silently turns one into U+FFFD.
func loneSurrogate(data []byte) (offset int, found bool) {
	for i := 0; i < len(data); i++ {
		if data[i] != '\\' {
			continue
		}
		if first := escaped(data[i:]); utf16.IsSurrogate(first) {
			if utf16.DecodeRune(first, escaped(data[i+escapeBytes:])) == unicode.ReplacementChar {
				return i, true
			}
			i += escapeBytes
		}
		i++ // what is escaped may be a backslash
	}
	return 0, false
}

const escapeBytes = len(`\u0000`)

// escaped is the UTF-16 unit that data opens with, or zero.
func escaped(data []byte) rune {
	if len(data) < escapeBytes || !bytes.HasPrefix(data, []byte(`\u`)) {
		return 0
	}
	code, _ := strconv.ParseUint(string(data[2:escapeBytes]), 16, 16) // valid JSON has four digits here
	return rune(code)
}
