# keep-only.sh NAME... removes the programs of every package but those named, and then itself.
set -eu
for name in curl nginx postgres python redis; do
	case " $* " in *" $name "*) continue ;; esac
	case $name in
	postgres) rm -r /usr/bin/psql /usr/bin/pg_* /usr/lib/postgresql ;;
	*) rm -f /usr/bin/"$name"* /usr/sbin/"$name"* ;;
	esac
done
rm "$0"
