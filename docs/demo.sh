#!/usr/bin/env bash
# From a collector's samples to an answer, in a temporary home that is removed afterwards.
set -euo pipefail

work=$(mktemp -d)
export LASTDB_HOME=$work/home
unset LASTDB_TTL_SWEEP LASTDB_SELF_CHECK_SECS
trap 'lastdb node stop >/dev/null; rm -rf "$work"' EXIT
cd "$work"

run() {
  printf '\n$ %s\n' "$*"
  "$@"
}

# Tables and charts are for terminals, so this gives the command one even when the demo is piped.
show() {
  printf '\n$ %s\n' "$*"
  if [ -t 1 ]; then
    "$@"
  else
    NO_COLOR=1 TERM=dumb python3 -c 'import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) != 0)' "$@" </dev/null | tr -d '\r'
  fi
}

# What a collector would have sent in thirty days: five hosts, every ten minutes, in InfluxDB's line protocol.
awk -v now="$(date +%s)" 'BEGIN {
  for (age = 30 * 86400 - 300; age > 0; age -= 600)
    for (host = 1; host <= 5; host++)
      printf "cpu,host=web%d load=%.2f %d000000000\n", host, host * (1.5 + sin(age / 96000) + rand()), now - age
}' >samples.txt

run lastdb node start
run lastdb schema create Metrics --hash-field series --time-field time
run lastdb schema create Hourly --hash-field series --time-field time
run lastdb put --schema Metrics --format line <samples.txt
show lastdb stats --schema Metrics --field load --by host

run lastdb schema-retention set --schema Hourly --ttl 1y
run lastdb schema-retention set --schema Metrics --ttl 2d --roll-up 1h --into Hourly --delete-rate 6000 --yes

printf '\nExpired rows are hidden at once; the sweep is slowed here so that you can see them roll up.\n'
for _ in $(seq 30); do
  visible=$(lastdb query --schema Metrics --count 2>/dev/null)
  stored=$(lastdb query --schema Metrics --count --include-expired)
  echo "  visible: $visible  stored: $stored  hourly: $(lastdb query --schema Hourly --count)"
  [ "$visible" = "$stored" ] && break
  sleep 0.5
done

printf '\nMost of the samples are gone, and the answer is the same.\n'
show lastdb stats --schema Metrics --field load --by host
show lastdb stats --schema Metrics --field load --where host=web1 --every 1d --chart
run lastdb audit --schema Metrics --limit 3
run lastdb status
