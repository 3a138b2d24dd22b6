package shape

import (
	"encoding/json"
	"strconv"
)

// JSON restates the schema as a JSON Schema.
func JSON() ([]byte, error) {
	root := toJSON(Spec(), false)
	root.Schema = "http://json-schema.org/draft-07/schema#"
	root.Title = "cuebox spec"
	delete(root.Properties, "inputs")
	root.Patterns = map[string]*jsonSchema{"^x-": {}}
	root.Properties["$schema"] = &jsonSchema{Type: []string{"string"}}
	text, err := json.MarshalIndent(root, "", "  ")
	return append(text, '\n'), err
}

type jsonSchema struct {
	Schema        string                 `json:"$schema,omitempty"`
	Title         string                 `json:"title,omitempty"`
	Description   string                 `json:"description,omitempty"`
	Type          []string               `json:"type,omitempty"`
	Enum          []json.RawMessage      `json:"enum,omitempty"`
	Default       json.RawMessage        `json:"default,omitempty"`
	Pattern       string                 `json:"pattern,omitempty"`
	Minimum       *float64               `json:"minimum,omitempty"`
	Maximum       *float64               `json:"maximum,omitempty"`
	Items         *jsonSchema            `json:"items,omitempty"`
	Properties    map[string]*jsonSchema `json:"properties,omitempty"`
	PropertyNames *jsonSchema            `json:"propertyNames,omitempty"`
	Patterns      map[string]*jsonSchema `json:"patternProperties,omitempty"`
	// Additional is false or a schema.
	Additional any           `json:"additionalProperties,omitempty"`
	AnyOf      []*jsonSchema `json:"anyOf,omitempty"`
}

func toJSON(t *Type, nullable bool) *jsonSchema {
	s := &jsonSchema{Minimum: t.Min, Maximum: t.Max}
	switch t.Kind {
	case Any:
		return s
	case Union:
		for _, option := range t.Options {
			s.AnyOf = append(s.AnyOf, toJSON(option, nullable))
		}
		return s
	case List:
		s.Items = toJSON(t.Elem, false)
	case Map:
		s.PropertyNames, s.Additional = toJSON(t.Key, false), toJSON(t.Elem, true)
	case Struct:
		s.Properties, s.Additional = map[string]*jsonSchema{}, false
		for _, field := range t.Fields {
			s.Properties[field.Name] = toJSON(field.Type, true)
			s.Properties[field.Name].Description = field.Doc
		}
	}
	s.Type = []string{[...]string{
		String: "string", Int: "integer", Number: "number", Bool: "boolean", List: "array", Map: "object", Struct: "object",
	}[t.Kind]}
	if t.Pattern != nil {
		s.Pattern = t.Pattern.String()
	}
	if t.Default != "" {
		s.Default = jsonValue(t, t.Default)
	}
	for _, value := range t.Enum {
		s.Enum = append(s.Enum, jsonValue(t, value))
	}
	if nullable {
		s.Type = append(s.Type, "null")
		if s.Enum != nil {
			s.Enum = append(s.Enum, json.RawMessage("null"))
		}
	}
	return s
}

func jsonValue(t *Type, text string) json.RawMessage {
	if t.Kind == String {
		text = strconv.Quote(text)
	}
	return json.RawMessage(text)
}
