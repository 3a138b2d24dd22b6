package kubernetes

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/kubernetes/internal/api"
)

// runAgain is the fix for a fault that passes.
const runAgain = "Run again: the cluster failed, and not the project."

// errOutOfMemory is why a pod is lost whose service's container was killed whole, as it is on cgroup v2.
var errOutOfMemory = errors.New("killed for lack of memory (OOM)")

// clusterError describes a failure that is the cluster's and not the project's. It formats as [fmt.Errorf] does.
func clusterError(fix, format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	return &runners.Failure{Message: err.Error(), Fix: fix, Err: errors.Join(&runners.UnavailableError{Reason: err.Error()}, err)}
}

// createError explains why the API server did not create something.
func createError(what string, err error) error {
	if !api.Refused(err, http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusUnprocessableEntity) {
		return err
	}
	message := fmt.Sprintf("the cluster refuses %s: %s", what, withoutSubject(err))
	switch {
	case api.Refused(err, http.StatusBadRequest, http.StatusUnprocessableEntity) || mentions(err, "violates PodSecurity"):
		return &runners.Failure{Message: message, Fix: "Do without that setting, or use a namespace that admits it.", Err: err}
	case mentions(err, "quota"):
		return clusterError("Run again when the namespace has room, or have its quota raised.", "%s", message)
	}
	return clusterError("See what `cuebox plan --runner kubernetes` says of the namespace and your rights.", "%s", message)
}

// withoutSubject drops the name of a pod that the user never chose.
func withoutSubject(refusal error) string {
	if _, reason, found := strings.Cut(refusal.Error(), " is forbidden: "); found {
		return reason
	}
	return refusal.Error()
}

func mentions(err error, words string) bool {
	return err != nil && strings.Contains(err.Error(), words)
}

// errorOf drops a result that is not needed.
func errorOf[T any](_ T, err error) error { return err }
