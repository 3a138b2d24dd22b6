// Package hostwide holds the names that all cuebox programs on one machine agree on,
// whether they run there or reach it from afar.
package hostwide

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"strconv"
)

const (
	// TokenVariable carries a started process's [Token] to its descendants.
	TokenVariable = "CUEBOX_PROCESS"
	// KeeperVariable marks a process that is never killed as part of a tree: the keeper
	// of a nested cuebox must outlive that cuebox in order to clean up after it.
	KeeperVariable = "CUEBOX_KEEPER"
)

// Token names one started process and, with it, all its descendants.
//
// A daemon such as nginx leaves its parent and session and overwrites its environment. So on
// Linux the token is also the process's limit on resident memory, in bytes: the kernel ignores
// that limit, children inherit it, and every token is far larger than any machine's memory.
type Token uint64

// NewToken returns a random multiple of 1024, the unit of a shell's ulimit.
func NewToken() Token {
	var random [8]byte
	rand.Read(random[:])
	return Token(1<<61 | binary.BigEndian.Uint64(random[:])>>13<<10)
}

func (t Token) String() string { return strconv.FormatUint(uint64(t), 10) }

// FileName turns any name into one that is safe on every file system and in a shell.
func FileName(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:12])
}

// LockFile is the name of the file behind a host-wide lock.
func LockFile(name string) string { return "cuebox-" + FileName(name) + ".lock" }

// LockPath is where a Unix host keeps that file. It lies directly in /tmp,
// because a folder would belong to the first user who came.
func LockPath(name string) string { return "/tmp/" + LockFile(name) }
