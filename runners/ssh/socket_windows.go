package ssh

// newSocketPath returns no path: OpenSSH for Windows cannot share a connection.
func newSocketPath() (string, error) { return "", nil }
