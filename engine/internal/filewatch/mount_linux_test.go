package filewatch

import (
	"testing"

	"gotest.tools/v3/assert"
)

func TestSilentKinds(t *testing.T) {
	const ext4, overlay, tmpfs, plan9, nfs, cifs, fuse = 0xef53, 0x794c7630, 0x01021994, 0x01021997, 0x6969, 0xff534d42, 0x65735546
	for magic, silent := range map[uint32]bool{ext4: false, overlay: false, tmpfs: false, plan9: true, nfs: true, cifs: true, fuse: true} {
		assert.Equal(t, silentKind(magic) != "", silent, "%#x", magic)
	}
}
