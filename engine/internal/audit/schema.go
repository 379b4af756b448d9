package audit

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

//go:embed schemas
var schemas embed.FS

var (
	metadataSchema = embedded("metadata")
	recordSchema   = embedded("record")
	unitSchema     = embedded("unit")
)

// embedded compiles on first use, since most runs of the program audit nothing.
func embedded(name string) func() *jsonschema.Schema {
	return sync.OnceValue(func() *jsonschema.Schema {
		compiler := jsonschema.NewCompiler()
		compiler.AssertFormat()
		for format, check := range formats {
			compiler.RegisterFormat(&jsonschema.Format{Name: format, Validate: func(value any) error {
				if s, ok := value.(string); ok {
					return check(s)
				}
				return nil
			}})
		}
		source, _ := schemas.ReadFile("schemas/" + name + ".json") // one that is missing does not parse
		document, err := jsonschema.UnmarshalJSON(bytes.NewReader(source))
		if err == nil {
			err = compiler.AddResource("minion:"+name, document)
		}
		if err != nil {
			panic(err)
		}
		return compiler.MustCompile("minion:" + name)
	})
}

// readArray decodes item by item, so that the first bad one ends the work.
func readArray[T any](files map[string][]byte, name string, limit int, schema *jsonschema.Schema) ([]T, error) {
	document, err := parse(files, name, limit)
	if err != nil {
		return nil, err
	}
	at := place{file: name}
	items, ok := document.([]any)
	if !ok {
		return nil, at.invalid("the file is not an array")
	}
	decoded := make([]T, len(items))
	for i, item := range items {
		if decoded[i], err = decode[T](schema, item, at.in(i)); err != nil {
			return nil, err
		}
	}
	return decoded, nil
}

func decode[T any](schema *jsonschema.Schema, value any, at place) (decoded T, err error) {
	if err := schema.Validate(value); err != nil {
		return decoded, firstBreach(err, at)
	}
	dropLookalikes(value)
	checked, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(checked, &decoded)
	}
	if err != nil {
		return decoded, at.invalid("%v", err)
	}
	return decoded, nil
}

// dropLookalikes keeps an extra field such as "Status" or "ſtatus", which the
// schema did not check, from being decoded as "status".
func dropLookalikes(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dropLookalikes(item)
		}
	case map[string]any:
		for key, field := range value {
			if strings.Trim(key, "abcdefghijklmnopqrstuvwxyz_") != "" {
				delete(value, key)
			} else {
				dropLookalikes(field)
			}
		}
	}
}

func firstBreach(err error, at place) error {
	breach, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return at.invalid("%v", err)
	}
	for len(breach.Causes) > 0 { // they come in a map's order
		breach = slices.MinFunc(breach.Causes, func(a, b *jsonschema.ValidationError) int {
			return slices.Compare(a.InstanceLocation, b.InstanceLocation)
		})
	}
	for _, step := range breach.InstanceLocation {
		at = at.in(step)
	}
	if format, ok := breach.ErrorKind.(*kind.Format); ok {
		return at.invalid("%.80q %v", format.Got, format.Err) // a long value would crowd out the cause
	}
	return at.invalid("%s", breach.ErrorKind.LocalizedString(message.NewPrinter(language.English)))
}
