package posix

import (
	"context"
	"fmt"
	"io"
	"net"
)

// perlRelay joins its standard streams to a socket, using only what every Perl has. It is the
// first choice, since it alone both tells whether it connected and passes on a half-close.
const perlRelay = `
use IO::Socket;
my ($begin, $failure, $network, $target, $port) = @ARGV;
my $socket = $network eq "unix" ? IO::Socket::UNIX->new(Peer => $target)
	: (eval { require IO::Socket::IP } ? "IO::Socket::IP" : "IO::Socket::INET")->new(PeerAddr => $target, PeerPort => $port)
	or die "\n$failure$!\n";
sub relay {
	my ($from, $to, $watch) = @_;
	my $handles = "";
	vec($handles, fileno $_, 1) = 1 for $from, $watch ? $to : ();
	while (select(my $ready = $handles, undef, undef, undef)) {
		vec($ready, fileno $from, 1) && sysread($from, my $data, 65536) or return;
		substr($data, 0, syswrite($to, $data) // return, "") while length $data;
	}
}
$SIG{PIPE} = "IGNORE";
system "/bin/sh", "-c", $begin;
my $child = fork // exit 1;
if ($child) { relay($socket, \*STDOUT, -p STDOUT); kill "KILL", $child }
else { relay(\*STDIN, $socket); shutdown $socket, 1 }
`

const unixFallback = `
[ -S "$target" ] || fail "there is no such socket"
has docker && begin && exec docker --host "unix://$target" system dial-stdio
has podman && begin && exec podman --url "unix://$target" system dial-stdio
fail "reaching a socket needs docker, podman or perl on that host"
`

// tcpFallback copies with tee: a cat that splices from an idle socket locks the pipe against its reader.
const tcpFallback = `
has bash && exec bash -c '
	exec 3<>"/dev/tcp/$1/$2" || { printf "\n%sconnection refused\n" "$4" >&2; exit 1; }
	eval "$3"
	tee <&0 >&3 2>/dev/null &
	tee <&3
	kill $!' bash "$target" "$port" "$marks" "$failure"
if has nc; then
	# Not every nc has -z.
	{ nc -z "$target" "$port" || nc -w 1 "$target" "$port"; } </dev/null >/dev/null 2>&1 || fail "connection refused"
	begin && exec nc "$target" "$port"
fi
fail "reaching a port needs bash, nc or perl on that host"
`

// Dial connects through a program at the far end. A carrier with tunnels of its own does better.
func (h *Host) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	target, port, fallback := address, "", unixFallback
	var err error
	switch network {
	case "unix":
	case "tcp":
		target, port, err = net.SplitHostPort(address)
		fallback = tcpFallback
	default:
		err = net.UnknownNetworkError(network)
	}
	var sh *shell
	if err == nil {
		sh, err = h.launch(ctx, nil, func(sh *shell) string {
			return fmt.Sprintf(`target=%s port=%s marks=%s failure=%s
has() { command -v "$1" >/dev/null; }
has perl && exec perl -e %s "$marks" "$failure" %s "$target" "$port"
%s`, Quote(target), Quote(port), Quote(sh.beginMarks()), Quote(failurePrefix), Quote(perlRelay), network, fallback)
		})
	}
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: Address{network, address}, Err: err}
	}
	go func() { _, _ = io.Copy(io.Discard, sh.stderr) }()
	return NewConn(shellStream{sh}, Address{network, address}), nil
}

// shellStream is the standard streams of a far program.
type shellStream struct{ shell *shell }

func (s shellStream) Read(p []byte) (int, error)  { return s.shell.stdout.Read(p) }
func (s shellStream) Write(p []byte) (int, error) { return s.shell.stdin.Write(p) }
func (s shellStream) CloseWrite() error           { return s.shell.stdin.Close() }

func (s shellStream) Close() error {
	s.shell.release()
	return nil
}
