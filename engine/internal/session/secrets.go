package session

import (
	"fmt"
	"maps"

	"github.com/cuebox/cuebox/engine/internal/mask"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// Secrets holds the values of a plan's secrets, as far as they could be read.
type Secrets struct {
	Mask *mask.Masker
	// Unmasked names those that a reopened sandbox was made with, and that today's caller lacks.
	Unmasked spec.Problems
	values   map[string]string
}

// ReadSecrets reads those that it can. Its error, a [spec.Problems], names all that it cannot.
func (env *Env) ReadSecrets(p *plan.Plan) (Secrets, error) {
	secrets := Secrets{values: map[string]string{}}
	var (
		problems spec.Problems
		hidden   []string
	)
	for _, secret := range p.Secrets {
		field := "secrets." + secret.Name
		value, err := env.readSecret(secret, p.Dir)
		if err == nil {
			secrets.values[secret.Name] = value
		} else {
			problems = append(problems, spec.Problem{Field: field, Message: err.Error()})
		}
		switch {
		case secret.Private: // It may be any variable that a Compose config is made from, "1" included.
		case err == nil:
			hidden = append(hidden, value)
		default:
			secrets.Unmasked = append(secrets.Unmasked, spec.Problem{Field: field, Message: "it cannot be masked: " + err.Error()})
		}
	}
	secrets.Mask = mask.New(hidden)
	return secrets, problems.Err()
}

func (env *Env) readSecret(secret plan.Secret, root string) (string, error) {
	if secret.Value != nil {
		return *secret.Value, nil
	} else if secret.File != "" {
		return spec.ReadSecretFile(root, secret.File)
	}
	value, set := env.Caller.Lookup(secret.Env)
	if !set {
		return "", fmt.Errorf("the variable %s is not set; export it before the run", secret.Env)
	}
	return value, nil
}

// Value returns the value of one secret.
func (s Secrets) Value(name string) string { return s.values[name] }

// Any reports whether there is a value at all.
func (s Secrets) Any() bool { return len(s.values) > 0 }

// Equal reports whether both hold the same values.
func (s Secrets) Equal(other Secrets) bool { return maps.Equal(s.values, other.values) }
