package endpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// Cause is why an address gave no answer. A greater one tells the user more.
type Cause int

// The causes of a [ConnectError].
const (
	Absent Cause = iota
	Refused
	Broken
	Hung
	Denied
)

// ConnectError is an address that gave no answer.
type ConnectError struct {
	Address Address
	Cause   Cause
	Err     error
}

func (f *ConnectError) Error() string { return fmt.Sprintf("%s: %v", f.Address.URL(), f.Err) }

// causeOf also goes by the wording, which is all that a remote host passes on.
func causeOf(err error) Cause {
	text := strings.ToLower(err.Error())
	switch {
	case errors.Is(err, fs.ErrPermission), strings.Contains(text, "permission denied"):
		return Denied
	case errors.Is(err, fs.ErrNotExist), strings.Contains(text, "no such file"):
		return Absent
	case strings.Contains(text, "refused"):
		return Refused
	}
	return Broken
}

// Advice is what mends an engine of one kind.
type Advice struct {
	// Engine is the name that people know it by.
	Engine        string
	Start, Permit string
}

// Explain words a [*ConnectError] for the user, and returns any other error as it is.
// origin is the setting that named the address, if any.
func (a Advice) Explain(err error, origin string) error {
	failure, ok := errors.AsType[*ConnectError](err)
	if !ok {
		return err
	}
	where, orCorrect := failure.Address.URL(), ""
	if origin != "" {
		where, orCorrect = where+" (from "+origin+")", ", or correct "+origin
	}
	switch {
	case failure.Cause == Hung:
		return Unavailable("restart "+a.Engine+orCorrect, "%s at %s %v", a.Engine, where, failure.Err)
	case failure.Address.Scheme == "ssh":
		return Unavailable("check that ssh logs in there without a prompt and that "+a.Engine+" runs there"+orCorrect,
			"%s at %s cannot be reached: %v", a.Engine, where, failure.Err)
	case failure.Cause == Denied:
		return Unavailable(a.Permit, "permission to use %s at %s is denied", a.Engine, where)
	case failure.Cause == Broken:
		return Unavailable(a.Start+orCorrect, "%s at %s cannot be used: %v", a.Engine, where, failure.Err)
	}
	return Unavailable(a.Start+orCorrect, "%s is not running: nothing listens at %s", a.Engine, where)
}

// Unavailable returns a [*runners.UnavailableError] whose reason is one line.
func Unavailable(fix, format string, args ...any) error {
	return &runners.UnavailableError{Reason: strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " "), Fix: fix}
}

// First connects to the first address that answers, or else returns the most telling failure.
func (d Dialer) First(ctx context.Context, addresses []Address) (*Link, error) {
	var worst *ConnectError
	for _, address := range addresses {
		link, err := d.Connect(ctx, address)
		failure, failed := errors.AsType[*ConnectError](err)
		if !failed {
			return link, err
		}
		if worst == nil || failure.Cause > worst.Cause {
			worst = failure
		}
	}
	return nil, worst
}

// Is reports whether err is a [*ConnectError] of the given cause.
func Is(err error, cause Cause) bool {
	failure, ok := errors.AsType[*ConnectError](err)
	return ok && failure.Cause == cause
}
