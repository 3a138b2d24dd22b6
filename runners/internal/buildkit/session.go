package buildkit

import (
	"cmp"
	"context"
	"fmt"
	"runtime"

	"github.com/moby/buildkit/session"
	"github.com/moby/buildkit/session/auth"
	"github.com/moby/buildkit/session/secrets/secretsprovider"
	"github.com/moby/buildkit/session/sshforward/sshprovider"
	"google.golang.org/grpc"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/credentials"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

// session returns what BuildKit may ask for while it builds: registry logins, secrets and SSH keys.
func (k Builder) session(b runners.Build) ([]session.Attachable, error) {
	contents, err := engineapi.ReadSecrets(b.Secrets)
	if err != nil {
		return nil, err
	}
	secrets := map[string][]byte{}
	for id, content := range contents {
		secrets[id] = []byte(content)
	}
	var agents []sshprovider.AgentConfig
	for _, key := range b.SSH {
		path := cmp.Or(key.Path, k.Env.Get("SSH_AUTH_SOCK"))
		if path == "" && runtime.GOOS != "windows" { // There the agent has a pipe of a fixed name.
			return nil, fmt.Errorf("ssh %s needs an agent, and SSH_AUTH_SOCK is not set: start ssh-agent, or name a key file", key.ID)
		}
		agents = append(agents, sshprovider.AgentConfig{ID: key.ID, Paths: []string{path}})
	}
	ssh, err := sshprovider.NewSSHAgentProvider(agents)
	if err != nil {
		return nil, fmt.Errorf("ssh: %w", err)
	}
	return []session.Attachable{loginServer{logins: k.Logins}, secretsprovider.FromMap(secrets), ssh}, nil
}

// loginServer hands out the login for one registry at a time. BuildKit fetches tokens with it by itself.
type loginServer struct {
	auth.UnimplementedAuthServer
	logins credentials.Store
}

func (s loginServer) Register(server *grpc.Server) { auth.RegisterAuthServer(server, s) }

func (s loginServer) Credentials(ctx context.Context, request *auth.CredentialsRequest) (*auth.CredentialsResponse, error) {
	login, _ := s.logins.Lookup(ctx, request.Host) // With no login to give, BuildKit tries without.
	if login.IdentityToken != "" {
		return &auth.CredentialsResponse{Secret: login.IdentityToken}, nil
	}
	return &auth.CredentialsResponse{Username: login.Username, Secret: login.Password}, nil
}
