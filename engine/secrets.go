package engine

import (
	"fmt"

	"github.com/cuebox/cuebox/engine/internal/mask"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// CheckSecrets names every secret of a plan that cannot be read, as [Engine.Run] would.
func (e *Engine) CheckSecrets(p *plan.Plan) error {
	return e.newSandbox("", p, Options{}).readSecrets()
}

// readSecrets reads those that it can, and names all that it cannot.
func (s *sandbox) readSecrets() error {
	var problems spec.Problems
	s.secrets, problems = s.secretsOf(s.plan)
	// A private one may be any variable that a Compose config is made from, "1" included.
	var hidden []string
	for _, secret := range s.plan.Secrets {
		if !secret.Private {
			hidden = append(hidden, s.secrets[secret.Name])
		}
	}
	s.mask = mask.New(hidden)
	if len(problems) > 0 {
		return problems
	}
	return nil
}

func (e *Engine) secretsOf(p *plan.Plan) (map[string]string, spec.Problems) {
	values := map[string]string{}
	var problems spec.Problems
	for _, secret := range p.Secrets {
		if value, err := e.secret(secret, p.Dir); err != nil {
			problems = append(problems, spec.Problem{Field: "secrets." + secret.Name, Message: err.Error()})
		} else {
			values[secret.Name] = value
		}
	}
	return values, problems
}

func (e *Engine) secret(secret plan.Secret, root string) (string, error) {
	if secret.Value != nil {
		return *secret.Value, nil
	} else if secret.File != "" {
		return spec.ReadSecretFile(root, secret.File)
	}
	value, set := e.callerVariable(secret.Env)
	if !set {
		return "", fmt.Errorf("the variable %s is not set; export it before the run", secret.Env)
	}
	return value, nil
}

func stepSecrets(p *plan.Plan) (secrets []spec.Secret) {
	for _, secret := range p.Secrets {
		if !secret.Private {
			secrets = append(secrets, spec.Secret{Name: secret.Name, Env: secret.Env, File: secret.File})
		}
	}
	return secrets
}
