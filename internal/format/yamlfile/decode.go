package yamlfile

import (
	"encoding"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/treacle-test/treacle/internal/suggest"
)

// A Reader is a value that has several forms, and so decodes itself. field is the key above it.
type Reader interface{ Read(n *Node, field string) }

// Decode fills what into points at, records each problem, and reports whether there was none.
//
//   - Struct fields are named by their yaml tags, with ",inline" and "-". Unknown keys are refused.
//     The tag required:"true" refuses a missing key; zero:"why" refuses a written zero, saying why;
//     enum:"a,b" lists the values of a plain string.
//   - A struct's Validate() error runs once its fields are sound, unless the struct is inline.
//   - Scalars go through encoding.TextUnmarshaler. For an unsigned type that has it, a list is a set of bits.
//   - A time.Duration needs a unit. Numbers may be quoted. One value stands for a list of one.
//   - Null leaves a value as it was. A *Node field takes the value as it is.
//   - A struct whose first field is a Position learns where it was written.
func (n *Node) Decode(into any) bool {
	return n == nil || n.decode(reflect.ValueOf(into).Elem(), "")
}

// DecodeAs is [Node.Decode] with messages that start with the name of the value's field.
func (n *Node) DecodeAs(field string, into any) bool {
	return n == nil || n.decode(reflect.ValueOf(into).Elem(), field+": ")
}

// decode's label is the key above the value, with its colon, to start messages with.
func (n *Node) decode(v reflect.Value, label string) bool {
	if n.unknown || n.file.full() {
		n.file.refusals++
		return false
	}
	if n.Kind == Null {
		return true
	}
	if v.Type() == reflect.TypeFor[*Node]() {
		v.Set(reflect.ValueOf(n))
		return true
	}
	if v.Kind() == reflect.Pointer {
		fresh := reflect.New(v.Type().Elem()) // a copy of the outer struct may share the old one
		if !v.IsNil() {
			fresh.Elem().Set(v.Elem())
		}
		v.Set(fresh)
		return n.decode(v.Elem(), label)
	}
	if v.Kind() == reflect.Struct && v.NumField() > 0 && v.Field(0).Type() == reflect.TypeFor[Position]() {
		v.Field(0).Set(reflect.ValueOf(n.Position()))
	}
	if reader, reads := v.Addr().Interface().(Reader); reads {
		return n.Sound(func() { reader.Read(n, strings.TrimSuffix(label, ": ")) })
	}
	text, isText := v.Addr().Interface().(encoding.TextUnmarshaler)
	return n.Sound(func() {
		switch {
		case isText && n.Kind == Scalar:
			if err := text.UnmarshalText([]byte(n.Text)); err != nil {
				n.Errorf("%s%.400v", label, err)
			}
		case isText && n.Kind == List && v.CanUint():
			v.SetZero()
			for _, item := range n.Items {
				bit := reflect.New(v.Type()).Elem()
				item.decode(bit, label)
				v.SetUint(v.Uint() | bit.Uint())
			}
		case isText && v.Kind() == reflect.Struct:
			n.Errorf("%swant a single value, not %s", label, n.Describe())
		case v.Kind() == reflect.Slice:
			items := n.Each()
			v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
			for i, item := range items {
				if item.Kind == Null {
					item.Errorf("%san item of the list is empty; fill it in or remove its dash", label)
				}
				item.decode(v.Index(i), label)
			}
		case v.Kind() == reflect.Map || v.Kind() == reflect.Struct:
			n.decodeMap(v, label)
		case n.Kind != Scalar:
			n.Errorf("%swant a single value, not %s", label, n.Describe())
		default:
			if want := setScalar(v, n.Text); want != "" {
				n.Errorf("%swant %s, not %s", label, want, n.Describe())
			}
		}
	})
}

func (n *Node) decodeMap(v reflect.Value, label string) {
	switch {
	case n.Kind != Map && v.Kind() == reflect.Struct:
		names := KeysOf(v.Type()).Names()
		n.Errorf("%swant a map with keys such as %s, not %s", label, strings.Join(names[:min(len(names), 3)], ", "), n.Describe())
	case n.Kind != Map:
		n.Errorf("%swant a map of keys and values, not %s", label, n.Describe())
	case v.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for _, f := range n.Fields {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			f.Key.decode(key, label)
			f.Value.decode(value, label)
			v.SetMapIndex(key, value)
		}
	case n.Sound(func() { n.decodeStruct(v, label) }):
		if checked, ok := v.Addr().Interface().(interface{ Validate() error }); ok {
			n.Refuse(checked.Validate())
		}
	}
}

func (n *Node) decodeStruct(v reflect.Value, label string) {
	keys := KeysOf(v.Type())
	for _, f := range n.Fields {
		key, known := keys.find(f.Key.Text)
		if !known {
			f.Key.Unknown(label+"unknown field", keys.Names())
			continue
		}
		field := v.FieldByIndex(key.Index)
		sound := f.Value.decode(field, key.Name+": ")
		if why := key.Tag.Get("zero"); why != "" && sound && f.Value.Kind != Null && field.IsZero() {
			f.Value.Errorf("%s: %s", key.Name, why)
		}
		if enum := key.Enum(); enum != nil && sound && f.Value.Kind == Scalar && !slices.Contains(enum, field.String()) {
			f.Value.Unknown("unknown "+key.Name, enum)
		}
	}
	for _, key := range keys {
		if key.Required() && n.Get(key.Name) == nil {
			n.Errorf("%s%s is missing", label, key.Name)
		}
	}
}

// Unknown refuses a scalar that is none of names, and offers the nearest of them or else all.
func (n *Node) Unknown(what string, names []string) {
	if n.unknown || n.file.full() {
		n.file.refusals++
		return
	}
	hint := suggest.Hint(n.Text, names)
	if key, _, joined := strings.Cut(n.Text, ":"); joined && suggest.Hint(key, names) != "" {
		hint = "; put a space after the colon"
	}
	if hint == "" && len(names) > 0 {
		hint = "; use one of " + strings.Join(names[:min(len(names), 40)], ", ")
	}
	n.Errorf("%s %s%s", what, n.Describe(), hint)
}

// setScalar returns what the text should have been, or "" once it is set.
func setScalar(v reflect.Value, text string) (want string) {
	if v.Kind() == reflect.String {
		v.SetString(text)
		return ""
	}
	text = strings.TrimSpace(text)
	switch {
	case v.Type() == reflect.TypeFor[time.Duration]():
		d, err := time.ParseDuration(text)
		if err != nil || d < 0 {
			return "a duration with its unit, such as 20ms, 1.5s or 2m"
		}
		v.SetInt(int64(d))
	case v.Kind() == reflect.Bool:
		b, ok := booleans[strings.ToLower(text)]
		if !ok {
			return "true or false"
		}
		v.SetBool(b)
	case v.CanInt():
		i, err := strconv.ParseInt(text, 0, v.Type().Bits())
		if err != nil {
			return "a whole number"
		}
		v.SetInt(i)
	case v.CanUint():
		u, err := strconv.ParseUint(text, 0, v.Type().Bits())
		if err != nil {
			return "a whole number from 0 to " + strconv.FormatUint(math.MaxUint64>>(64-v.Type().Bits()), 10)
		}
		v.SetUint(u)
	case v.CanFloat():
		f, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
			return "a plain number, such as 30 or 0.5"
		}
		v.SetFloat(f)
	default:
		panic("yamlfile: cannot decode into " + v.Type().String())
	}
	return ""
}

// booleans are YAML 1.1's, which kubectl reads too.
var booleans = map[string]bool{"true": true, "yes": true, "y": true, "on": true, "false": false, "no": false, "n": false, "off": false}
