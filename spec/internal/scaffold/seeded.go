package scaffold

import (
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/spec/internal/cuefile"
	"github.com/cuebox/cuebox/spec/internal/lazy"
)

var (
	database   = lazy.Regexp(`(^|/)(postgres(ql)?|postgis|pgvector|timescaledb|mysql|mariadb|mongo|clickhouse-server|cassandra)([:@]|$)`)
	otherStore = lazy.Regexp(`redis|valkey|elastic|opensearch|minio|kafka|rabbitmq|localstack|nats|keycloak`)
	migration  = word(`migrat\w*|flyway|liquibase|alembic|goose|dbmate`)
)

// addSeeded saves the databases if all that fills them is known. It names no sources, so that any change seeds afresh.
func (b *builder) addSeeded(started []string) {
	var databases, by, signs []string
	hasOthers, onlyMigrates := false, true
	for _, name := range started {
		s := b.services.Services[name]
		switch {
		case isSeedJob(b.root, b.services, name):
			by, onlyMigrates = append(by, name), onlyMigrates && migration().MatchString(name+" "+s.Image)
		case !database().MatchString(s.Image):
			hasOthers = hasOthers || otherStore().MatchString(s.Image)
		case len(s.Tmpfs) > 0 || slices.ContainsFunc(s.Volumes, func(v types.ServiceVolumeConfig) bool { return v.Type == types.VolumeTypeTmpfs }):
			return // there is nothing to save
		default:
			databases = append(databases, name)
			if slices.ContainsFunc(s.Volumes, func(v types.ServiceVolumeConfig) bool {
				return strings.HasPrefix(v.Target, "/docker-entrypoint-initdb.d")
			}) {
				signs = append(signs, "the scripts in docker-entrypoint-initdb.d")
			}
		}
	}
	for _, st := range b.profile.provision {
		switch text := st.name + " " + st.command; {
		case seeding().MatchString(text):
			by, onlyMigrates = append(by, st.name), onlyMigrates && migration().MatchString(text)
		case st.late && !strings.HasPrefix(st.command, "sleep ") && !prepares().MatchString(st.command):
			return // it may fill them too, and would then do so twice
		}
	}
	signs = union(slices.Clone(by), signs)
	if len(databases) == 0 || len(signs) == 0 || hasOthers && !onlyMigrates {
		return
	}
	text := "provision: seeded: {services: " + cuefile.List(databases)
	if len(by) > 0 {
		text += ", by: " + cuefile.List(by)
	}
	b.profile.seeded = []entry{{text + "}", "The data seems to come from " + strings.Join(signs, " and ") + ", so later runs start from a saved copy."}}
}
