package engineapi

import (
	"fmt"
	"os"

	"github.com/cuebox/cuebox/runners"
)

// ReadSecrets returns the contents of a build's secrets by id.
func ReadSecrets(secrets []runners.BuildSecret) (map[string]string, error) {
	contents := map[string]string{}
	for _, secret := range secrets {
		contents[secret.ID] = secret.Value
		if secret.File != "" {
			content, err := os.ReadFile(secret.File)
			if err != nil {
				return nil, fmt.Errorf("read the secret %s: %w", secret.ID, err)
			}
			contents[secret.ID] = string(content)
		}
	}
	return contents, nil
}
