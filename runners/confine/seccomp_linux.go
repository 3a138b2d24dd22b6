package confine

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// forbidUnixSockets keeps the calling thread from the host's abstract sockets where nothing finer
// can. A filter cannot see an address, so it denies every Unix socket that could be given one.
func forbidUnixSockets() error {
	arch, known := map[string]uint32{
		"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64, "riscv64": unix.AUDIT_ARCH_RISCV64,
	}[runtime.GOARCH]
	if !known {
		return fmt.Errorf("on %s, confining a command on the host's network takes Linux 6.12 or later", runtime.GOARCH)
	}
	const (
		numberAt, archAt, domainAt, typeAt = 0, 4, 16, 24 // in struct seccomp_data
		x32Calls                           = 0x40000000
		typeMask                           = 0xf
	)
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	// A jump skips as many instructions as it says.
	jump := func(test uint16, value uint32, ifSo, ifNot uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: ifSo, Jf: ifNot}
	}
	allow := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}
	deny := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EACCES)}
	absent := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)}
	filter := []unix.SockFilter{
		// Other instruction sets and io_uring have their own ways to make a socket.
		load(archAt), jump(unix.BPF_JEQ, arch, 1, 0), absent,
		load(numberAt), jump(unix.BPF_JGE, x32Calls, 0, 1), absent,
		jump(unix.BPF_JEQ, unix.SYS_IO_URING_SETUP, 0, 1), absent,

		jump(unix.BPF_JEQ, unix.SYS_SOCKET, 0, 4),
		load(domainAt), jump(unix.BPF_JEQ, unix.AF_UNIX, 0, 1), deny, allow,

		// One of a pair of datagram sockets can still send anywhere.
		jump(unix.BPF_JEQ, unix.SYS_SOCKETPAIR, 0, 5),
		load(typeAt), {Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: typeMask},
		jump(unix.BPF_JEQ, unix.SOCK_STREAM, 2, 0), jump(unix.BPF_JEQ, unix.SOCK_SEQPACKET, 1, 0), deny,
		allow,
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return fmt.Errorf("forbid Unix sockets: %w", errno)
	}
	return nil
}
