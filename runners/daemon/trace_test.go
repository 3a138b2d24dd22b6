package daemon

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/runners"
)

const secret = "hunter2"

// leakyHost fails with the secret in its words. All its other methods, like leakyEngine's, panic.
type leakyHost struct {
	runners.Host
	runners.Confiner
}

func (leakyHost) Info() runners.HostInfo { return runners.HostInfo{} }

func (leakyHost) Pull(context.Context, string, string) error { return errors.New("no " + secret) }

type leakyEngine struct{ runners.Containers }

func (leakyEngine) Info() runners.EngineInfo { return runners.EngineInfo{Name: "docker"} }

// verbose opens a sandbox whose calls are logged.
func verbose(t *testing.T) (*sandbox, *strings.Builder) {
	var log strings.Builder
	runner := New(Config{
		Hosts: NewHosts(func(context.Context, runners.Locator) (runners.Host, error) { return leakyHost{}, nil }),
		Containers: func(context.Context, runners.Host, runners.Connection) (runners.Containers, error) {
			return leakyEngine{}, nil
		},
		Trace: slog.New(slog.NewTextHandler(&log, nil)),
	})
	identity := runners.Identity{Mask: strings.NewReplacer(secret, "***").Replace}
	opened, err := runner.Open(t.Context(), runners.Connection{Containers: true}, identity)
	assert.NilError(t, err)
	return opened.(*sandbox), &log
}

// secretive returns a value with the secret in each of its strings.
func secretive(kind reflect.Type) reflect.Value {
	value := reflect.New(kind).Elem()
	switch kind.Kind() {
	case reflect.Interface:
		if kind == reflect.TypeFor[context.Context]() {
			value.Set(reflect.ValueOf(context.Background()))
		}
	case reflect.String:
		value.SetString(secret)
	case reflect.Slice:
		value.Set(reflect.Append(value, secretive(kind.Elem())))
	case reflect.Struct:
		for i := range kind.NumField() {
			if kind.Field(i).IsExported() {
				value.Field(i).Set(secretive(kind.Field(i).Type))
			}
		}
	}
	return value
}

func TestEveryCallIsLoggedWithoutSecrets(t *testing.T) {
	opened, log := verbose(t)
	for _, traced := range []reflect.Value{
		reflect.ValueOf(&opened.place.host).Elem(), reflect.ValueOf(&opened.place.confiner).Elem(), reflect.ValueOf(&opened.engine).Elem(),
	} {
		for i := range traced.NumMethod() {
			method := traced.Type().Method(i)
			if method.Name == "Info" || method.Name == "Close" { // they ask nothing
				continue
			}
			var args []reflect.Value
			for kind := range method.Type.Ins() {
				args = append(args, secretive(kind))
			}
			log.Reset()
			func() {
				defer func() { _ = recover() }()
				if method.Type.IsVariadic() {
					args = args[:len(args)-1]
				}
				traced.Method(i).Call(args)
			}()
			assert.Check(t, is.Contains(log.String(), " msg="+method.Name+" "))
			assert.Check(t, !strings.Contains(log.String(), secret), log)
		}
	}
}

func TestALoggedErrorIsMasked(t *testing.T) {
	opened, log := verbose(t)
	assert.ErrorContains(t, opened.Pull(t.Context(), "dir"), secret)
	assert.Check(t, is.Regexp(`msg=Pull runner=host of=dir took=\S+ error="no \*\*\*"`, log.String()))
}
