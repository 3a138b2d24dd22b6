package scaffold

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/spec/internal/lazy"
	"github.com/cuebox/cuebox/spec/internal/source"
)

var (
	testLike = lazy.Regexp(`(?i)(^|[-_.])(tests?|tester|e2e|sut|smoke|integration|acceptance|pytest|rspec|cypress|playwright)([-_.]?runner)?$`)
	// idles matches a script that ends by waiting for ever, and trivial one that does nothing.
	idles   = lazy.Regexp(`\btail (-\S+ )*(-[fF]|--follow)|\btail /dev/null -f|\bsleep (inf|\d{3,}|\d+[hd])[^;&]*($|& *wait)|\bwhile (true|:|sleep|\[ 1 \])|\bread\b[^;]*$|\bpause$|^(sh -c )?(watch |ping [^-\s]+$)`)
	trivial = lazy.Regexp(`^(\S*/)?((ba|a|z|da)?sh( -[il]+| -c (true|:|exit 0|echo [^;&|]*|sleep \S+))?|cat( -)?|top|true|yes|init|python3?|node|irb|echo( [^;&|]*)?|sleep \S+)$`)
	serves  = lazy.Regexp(`(^|-c |[;&] *|exec |-m |manage\.py )(httpd -f|nginx|http\.server|runserver|uvicorn|gunicorn|rails s(erver)?|(npm|yarn|pnpm)( run)? (start|dev|serve)|nc -l\w*)( [^;&|]*)?$`)
	// bareImage matches the images that run nothing of their own.
	bareImage      = lazy.Regexp(`(^|/)(alpine|busybox|debian|ubuntu|fedora|centos|node|python|golang|ruby|rust|elixir|openjdk|eclipse-temurin|maven|gradle|bash)([:@]|$)`)
	runsFile       = lazy.Regexp(`^(python[\d.]*|node|tsx|ts-node|ruby|php|perl|deno run|go run|cargo run|dotnet run|npx|npm|yarn|pnpm|make|just|task|uv run|poetry run|bundle exec) [^-]`)
	databaseClient = lazy.Regexp(`^(psql|mysql|mariadb|mongo(sh)?|redis-cli|createdb|pg_isready|sqlcmd|clickhouse-client)\b`)
	instruction    = lazy.Regexp(`(?im)^\s*(FROM|CMD|ENTRYPOINT)\s+(.*)$`)
)

// namedForTests reports whether a service is named like a test suite.
func namedForTests(name string) bool { return testLike().MatchString(name) }

func isIdle(command []string) bool {
	text := strings.Join(command, " ")
	return idles().MatchString(text) || trivial().MatchString(text)
}

// commandOf returns what a service runs, as far as its definition and its Dockerfile tell, and the image that it starts from.
func commandOf(root source.Root, s types.ServiceConfig) (command []string, image string) {
	var entrypoint, cmd []string
	image = s.Image
	if s.Build != nil {
		text := s.Build.DockerfileInline
		if data, err := root.Read(source.Resolve(root.Abs(s.Build.Context), s.Build.Dockerfile)); err == nil && text == "" {
			text = string(data)
		}
		image, entrypoint, cmd = lastStage(text, s.Build.Target)
	}
	if s.Entrypoint != nil {
		entrypoint, cmd = s.Entrypoint, nil
	}
	if s.Command != nil {
		cmd = s.Command
	}
	return slices.Concat(entrypoint, cmd), image
}

func lastStage(dockerfile, target string) (image string, entrypoint, cmd []string) {
	stage := ""
	for _, match := range instruction().FindAllStringSubmatch(strings.ReplaceAll(dockerfile, "\\\n", " "), -1) {
		words := strings.FieldsFunc(match[2], func(r rune) bool { return strings.ContainsRune(" \t\",[]", r) })
		switch keyword := strings.ToUpper(match[1]); {
		case keyword == "CMD":
			cmd = words
		case keyword == "ENTRYPOINT":
			entrypoint = words
		case target != "" && stage == target:
			return image, entrypoint, cmd
		case len(words) > 0:
			if words[0] != stage {
				image, entrypoint, cmd = words[0], nil, nil
			}
			stage = words[len(words)-1]
		}
	}
	return image, entrypoint, cmd
}

// runsNothing reports whether a service only keeps a container open, or ends at once.
func runsNothing(root source.Root, s types.ServiceConfig) bool {
	command, image := commandOf(root, s)
	return isIdle(command) || len(s.Command) > 0 && idles().MatchString(strings.Join(s.Command, " ")) || len(command) == 0 && bareImage().MatchString(image)
}

// Suites returns the services that look like test suites: by their names or commands, and by being neither a server nor idle.
func Suites(root source.Root, project *types.Project) []string {
	return slices.DeleteFunc(project.ServiceNames(), func(name string) bool {
		s := project.Services[name]
		named := namedForTests(name) && (s.Build != nil || len(s.Command)+len(s.Entrypoint)+len(s.DependsOn) > 0)
		return !named && !mentionsTest().MatchString(strings.Join(slices.Concat(s.Entrypoint, s.Command), " ")) ||
			len(s.Ports) > 0 || s.HealthCheck != nil || len(project.GetDependentsForService(s)) > 0 || runsNothing(root, s) || isServer(root, s)
	})
}

// isServer reports whether a service ends with a well-known server, and so never by itself.
func isServer(root source.Root, s types.ServiceConfig) bool {
	command, image := commandOf(root, s)
	text := strings.Join(command, " ")
	return len(command) == 0 && serverPort(image) != 0 || serves().MatchString(text) && !mentionsTest().MatchString(text)
}

// isAwaitedJob reports whether another service waits for this one to end.
func isAwaitedJob(project *types.Project, name string) bool {
	for _, service := range project.Services {
		if service.DependsOn[name].Condition == types.ServiceConditionCompletedSuccessfully {
			return true
		}
	}
	return false
}

// isSeedJob reports whether a service loads data and then ends.
func isSeedJob(root source.Root, project *types.Project, name string) bool {
	s := project.Services[name]
	if isAwaitedJob(project, name) {
		return seeding().MatchString(name + " " + s.Image + " " + strings.Join(s.Command, " "))
	}
	return seeding().MatchString(name) && len(s.Ports) == 0 && s.HealthCheck == nil && !runsNothing(root, s) && s.Restart != "always" && s.Restart != "unless-stopped"
}

// serverPort returns the port of a well-known server's image, or 0.
func serverPort(image string) uint32 {
	name, _, _ := strings.Cut(path.Base(image), ":")
	return map[string]uint32{
		"postgres": 5432, "postgresql": 5432, "postgis": 5432, "pgvector": 5432, "timescaledb": 5432, "mysql": 3306, "mariadb": 3306, "mongo": 27017, "redis": 6379, "valkey": 6379,
		"rabbitmq": 5672, "memcached": 11211, "nginx": 80, "httpd": 80, "elasticsearch": 9200, "opensearch": 9200, "nats": 4222, "minio": 9000, "cassandra": 9042, "clickhouse-server": 8123,
	}[name]
}

// listeningPort returns a port on which a service is sure enough to listen, and why. A published port alone is
// no such sign: it may be a debugger's, or wait for a server that someone starts by hand.
func listeningPort(root source.Root, s types.ServiceConfig, others string) (port uint32, why string) {
	command, image := commandOf(root, s)
	if runsNothing(root, s) || s.NetworkMode != "" {
		return 0, ""
	}
	for _, p := range s.Ports {
		number := fmt.Sprint(p.Target)
		switch {
		case p.Protocol != "tcp" || slices.Contains([]uint32{9229, 5005, 5678, 2345, 9003, 35729}, p.Target):
		case p.Target == serverPort(image) && s.Build == nil && len(command) == 0:
			return p.Target, "its image listens there"
		case word(number)().MatchString(strings.Join(command, " ")):
			return p.Target, "its command names the port"
		case strings.Contains(others, s.Name+":"+number) || p.Published != "" && strings.Contains(others, "localhost:"+p.Published):
			return p.Target, "others call it there"
		case s.Build != nil && slices.Contains([]uint32{80, 3000, 5000, 8000, 8080}, p.Target):
			return p.Target, "it publishes a usual port of web servers"
		case len(s.Ports) == 1 && (s.Build != nil || !bareImage().MatchString(image) && serverPort(image) == 0 || len(command) > 0 && !osImage().MatchString(image)):
			return p.Target, "it publishes that port alone"
		}
	}
	return 0, ""
}

var osImage = lazy.Regexp(`(^|/)(alpine|busybox|debian|ubuntu|fedora|centos|bash)([:@]|$)`)
