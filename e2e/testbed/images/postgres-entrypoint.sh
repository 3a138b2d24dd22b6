#!/bin/bash
# Like the public image, this initialises an empty data folder on a temporary server that listens
# only on its Unix socket. pg_isready passes during that phase, while other containers are refused.
set -euo pipefail
shopt -s nullglob

[[ $1 == -* ]] && set -- postgres "$@"
[[ $1 == postgres ]] || exec "$@"

if ((EUID == 0)); then
	install -d -m 700 -o postgres -g postgres "$PGDATA"
	exec setpriv --reuid postgres --regid postgres --init-groups "$0" "$@"
fi

export POSTGRES_USER=${POSTGRES_USER:-postgres}
export POSTGRES_DB=${POSTGRES_DB:-$POSTGRES_USER}

sql() { PGHOST='' psql --no-psqlrc --set ON_ERROR_STOP=1 --username "$POSTGRES_USER" "$@"; }

create_cluster() {
	local method=${POSTGRES_HOST_AUTH_METHOD:-scram-sha-256}
	if [[ -z ${POSTGRES_PASSWORD-} && $method != trust ]]; then
		echo "Error: set POSTGRES_PASSWORD, or POSTGRES_HOST_AUTH_METHOD=trust" >&2
		exit 1
	fi
	initdb --auth trust --username "$POSTGRES_USER" --pwfile <(printf '%s\n' "${POSTGRES_PASSWORD-}")
	echo "host all all all $method" >>"$PGDATA/pg_hba.conf"
	printf '%s\n' "listen_addresses = '*'" "jit = off" >>"$PGDATA/postgresql.conf"
}

run_init_files() {
	local file
	for file in /docker-entrypoint-initdb.d/*; do
		echo "$0: running $file"
		case $file in
		*.sh) if [[ -x $file ]]; then "$file"; else source "$file"; fi ;;
		*.sql) sql --dbname "$POSTGRES_DB" --file "$file" ;;
		*.sql.gz) gunzip --stdout "$file" | sql --dbname "$POSTGRES_DB" ;;
		esac
	done
}

if [[ ! -s $PGDATA/PG_VERSION ]]; then
	create_cluster
	pg_ctl --wait --options "-c listen_addresses=''" start
	[[ $POSTGRES_DB == postgres ]] || sql --dbname postgres --set name="$POSTGRES_DB" <<<'CREATE DATABASE :"name"'
	run_init_files
	pg_ctl --wait --mode fast stop
	echo "PostgreSQL init process complete; ready for start up."
fi
exec "$@"
