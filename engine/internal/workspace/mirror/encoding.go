package mirror

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io/fs"
)

// An index is read and written whole on every run, which is too slow by reflection. On disk
// it is this line, the root node, and the CRC-32 of that node. A node is its fields in order,
// with numbers as varints, and then each child after its name.
const indexHeader = "cuebox index 1\n"

// minNodeSize is that of a node whose eleven numbers take a byte each.
const minNodeSize = 11

func encodeIndex(root *Node) []byte {
	data := appendNode([]byte(indexHeader), root)
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data[len(indexHeader):]))
}

func appendNode(data []byte, n *Node) []byte {
	data = binary.AppendVarint(data, int64(n.Mode))
	for _, s := range [...]Stamp{n.From, n.To} {
		for _, number := range [...]int64{int64(s.Inode), s.Size, s.Modified, s.Changed} {
			data = binary.AppendVarint(data, number)
		}
	}
	data = binary.AppendVarint(appendText(data, n.Target), int64(len(n.Children)))
	for name, child := range n.Children {
		data = appendNode(appendText(data, name), child)
	}
	return data
}

func appendText(data []byte, text string) []byte {
	return append(binary.AppendVarint(data, int64(len(text))), text...)
}

func decodeIndex(data []byte) (root *Node, ok bool) {
	body, ok := bytes.CutPrefix(data, []byte(indexHeader))
	end := len(body) - crc32.Size
	if !ok || end < 0 || crc32.ChecksumIEEE(body[:end]) != binary.BigEndian.Uint32(body[end:]) {
		return nil, false
	}
	d, root := decoder{rest: body[:end]}, &Node{}
	d.node(root)
	return root, !d.damaged && len(d.rest) == 0
}

// decoder yields zeros from the first damage on.
type decoder struct {
	rest    []byte
	damaged bool
}

func (d *decoder) node(n *Node) {
	n.Mode, n.From, n.To, n.Target = fs.FileMode(d.number()), d.stamp(), d.stamp(), d.text()
	children := make([]Node, d.count(minNodeSize))
	if len(children) > 0 {
		n.Children = make(map[string]*Node, len(children))
	}
	for i := range children {
		n.Children[d.text()] = &children[i]
		d.node(&children[i])
	}
}

func (d *decoder) stamp() Stamp {
	return Stamp{Inode: uint64(d.number()), Size: d.number(), Modified: d.number(), Changed: d.number()}
}

func (d *decoder) text() string {
	length := d.count(1)
	text := string(d.rest[:length])
	d.rest = d.rest[length:]
	return text
}

// count reads how many things follow, each of at least that size.
func (d *decoder) count(size int) int {
	count := d.number()
	if count < 0 || count > int64(len(d.rest)/size) {
		*d = decoder{damaged: true}
		return 0
	}
	return int(count)
}

func (d *decoder) number() int64 {
	number, size := binary.Varint(d.rest)
	if size <= 0 {
		*d = decoder{damaged: true}
		return 0
	}
	d.rest = d.rest[size:]
	return number
}
