package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/pelletier/go-toml/v2"
)

// decode fills target from a parsed value. The parsers could do that, but only
// here can both syntaxes give the same messages, all at once, each with its line.
func (l *loader) decode(path string, value any, target reflect.Value) {
	if value == nil {
		return // JSON's null means the default
	}
	l.written[path] = true
	switch into := target.Addr().Interface().(type) {
	case *string:
		take(l, path, value, into, "text in quotes")
	case *bool:
		take(l, path, value, into, "true or false")
	case *int64:
		if number, ok := value.(json.Number); ok {
			if whole, err := number.Int64(); err == nil {
				value = whole
			}
		}
		take(l, path, value, into, "a whole number, without quotes")
	case *float64:
		switch number := value.(type) {
		case int64:
			value = float64(number)
		case json.Number:
			value, _ = number.Float64() // one that is too large is infinite, and is refused later
		}
		take(l, path, value, into, "a number, without quotes or a currency")
	case *time.Duration:
		written := fmt.Sprint(value)
		if strings.Trim(written, "0123456789") == "" {
			written += "s"
		}
		var err error
		if *into, err = time.ParseDuration(written); err != nil || *into <= 0 {
			l.fail(path, `must be a number of seconds, or a time such as "10m"`)
		}
	case *time.Time:
		take(l, path, asTime(value), into, "a time with its zone, such as 2026-01-31T09:00:00Z")
	case *json.RawMessage:
		var members table
		var err error
		if take(l, path, value, &members, "a table") {
			if *into, err = json.Marshal(members); err != nil {
				l.fail(path, "holds nan or inf, which JSON does not have")
			}
		}
	case *pins:
		if _, named := value.(table); named {
			l.decode(path, value, reflect.ValueOf(&into.byLogin).Elem())
		} else {
			l.decode(path, value, reflect.ValueOf(&into.inOrder).Elem())
		}
	default:
		l.decodeNested(path, value, target)
	}
}

func (l *loader) decodeNested(path string, value any, target reflect.Value) {
	var list []any
	var members table
	switch kind := target.Kind(); {
	case kind == reflect.Slice && take(l, path, value, &list, listForm(path, target.Type())):
		target.Set(reflect.MakeSlice(target.Type(), len(list), len(list)))
		for i, each := range list {
			l.decode(element(path, i), each, target.Index(i))
		}
	case kind == reflect.Map && take(l, path, value, &members, "a table"):
		target.Set(reflect.MakeMap(target.Type()))
		for key, each := range members {
			entry := reflect.New(target.Type().Elem()).Elem()
			l.decode(member(path, key), each, entry)
			target.SetMapIndex(reflect.ValueOf(key), entry)
		}
	case kind == reflect.Struct && take(l, path, value, &members, "a table"):
		l.decodeFields(path, members, target)
	}
}

func listForm(path string, list reflect.Type) string {
	if list.Elem().Kind() == reflect.Struct {
		return fmt.Sprintf("a list of tables, in TOML each under [[%s]]", path)
	}
	return "a list in square brackets"
}

func (l *loader) decodeFields(path string, members table, target reflect.Value) {
	fields := keysOf(target.Type())
	for key, value := range members {
		switch field, known := fields[key]; {
		case !known:
			l.fail(member(path, key), "is not a key%s", l.suggestKey(key, path, fields))
		case field.Type != reflect.TypeFor[unused]():
			l.decode(member(path, key), value, target.FieldByIndex(field.Index))
		case !isEmpty(value):
			l.warn(member(path, key), "has no effect: %s", field.Tag.Get("why"))
		}
	}
}

func keysOf(section reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for field := range section.Fields() {
		fields[field.Tag.Get("key")] = field
	}
	return fields
}

func (l *loader) suggestKey(key, path string, fields map[string]reflect.StructField) string {
	if _, top := keysOf(l.top)[key]; top && path != "" {
		return " here; it belongs at the top of the file, before the first [section]"
	}
	return "; the nearest is " + nearest(key, slices.Collect(maps.Keys(fields)))
}

// nearest picks the name that is most like a wrong one.
func nearest(wrong string, names []string) string {
	slices.Sort(names)
	distance := func(name string) float64 {
		return float64(levenshtein.ComputeDistance(wrong, name)) / float64(max(len(wrong), len(name)))
	}
	best := names[0]
	for _, name := range names {
		if distance(name) < distance(best) {
			best = name
		}
	}
	return best
}

// take stores value if it has the right type. The message does not quote the
// value, which may be a secret.
func take[T any](l *loader, path string, value any, into *T, want string) bool {
	typed, ok := value.(T)
	if ok {
		*into = typed
	} else {
		l.fail(path, "must be %s", want)
	}
	return ok
}

func asTime(value any) any {
	switch v := value.(type) {
	case toml.LocalDate:
		return v.AsTime(time.UTC)
	case string:
		if v == "" {
			return time.Time{}
		}
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", time.DateOnly} {
			if t, err := time.Parse(layout, strings.Replace(v, " ", "T", 1)); err == nil {
				return t
			}
		}
	}
	return value
}

func isEmpty(value any) bool {
	v := reflect.ValueOf(value)
	return value == nil || v.IsZero() || ((v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0)
}
