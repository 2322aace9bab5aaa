#!/usr/bin/env bash
# The main job from start to finish, in a temporary home that is removed afterwards.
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

# Sixty days of samples from five hosts, ten minutes apart.
awk -v now="$(date +%s)" 'BEGIN {
  print "host,time,load"
  for (age = 60 * 86400 - 300; age > 0; age -= 600)
    for (host = 1; host <= 5; host++) printf "web%d,%d,%d\n", host, now - age, 100 * rand()
}' >cpu.csv

run lastdb node start
run lastdb schema create Cpu --hash-field host --time-field time --field load:number
run lastdb import --schema Cpu cpu.csv
run lastdb schema-retention set --schema Cpu --ttl 30d --delete-rate 6000 --yes

printf '\nExpired rows are hidden at once; the sweep is slowed here so that you can see them go.\n'
for _ in 1 2 3 4 5 6 7 8 9 10; do
  visible=$(lastdb query --schema Cpu --count 2>/dev/null)
  stored=$(lastdb query --schema Cpu --count --include-expired)
  echo "  visible: $visible  stored: $stored"
  [ "$visible" = "$stored" ] && break
  sleep 0.7
done

run lastdb audit --schema Cpu --limit 3
run lastdb status
