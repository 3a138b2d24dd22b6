package docker

import "google.golang.org/protobuf/encoding/protowire"

// protoMessage is a Protocol Buffers message, read field by field. BuildKit's own
// types would bring gRPC and much else along for the sake of a dozen fields.
type protoMessage []byte

// all returns every value of a field, without its length if it has one.
func (m protoMessage) all(field protowire.Number) []protoMessage {
	var values []protoMessage
	for len(m) > 0 {
		number, kind, size := protowire.ConsumeField(m)
		if size < 0 {
			break
		}
		if number == field {
			value := m[protowire.SizeTag(number):size]
			if kind == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			values = append(values, value)
		}
		m = m[size:]
	}
	return values
}

// has reports whether a field is set; a false or zero one is not.
func (m protoMessage) has(field protowire.Number) bool { return len(m.all(field)) > 0 }

func (m protoMessage) text(field protowire.Number) string {
	if values := m.all(field); len(values) > 0 {
		return string(values[len(values)-1])
	}
	return ""
}

func (m protoMessage) number(field protowire.Number) (number uint64) {
	for _, value := range m.all(field) {
		number, _ = protowire.ConsumeVarint(value)
	}
	return number
}

func (m protoMessage) withText(field protowire.Number, text string) protoMessage {
	return protowire.AppendString(protowire.AppendTag(m, field, protowire.BytesType), text)
}

func (m protoMessage) withNumber(field protowire.Number, number uint64) protoMessage {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), number)
}
