#!/usr/bin/env bash
# usage: tests/formats/make.sh DAGFERRY ARCHIVE
# Stores two repos as this version writes them. Run it once for a new format, and never replace the
# archive of a format that was released. Repos hold absolute paths, so it works in a /mnt of its own.
set -euo pipefail
if [ $$ != 1 ]; then
  exec unshare --map-root-user --mount --net --pid --fork "$0" "$(realpath "$1")" "$(realpath "$2")"
fi
dagferry=$1
ip link set lo up
mount -t tmpfs none /mnt
cd /mnt

# Each mebibyte differs, and all compress well.
fill() {
  mkdir -p "$1/inner"
  echo "$1" >"$1/inner/note"
  for number in $(seq "$2"); do printf "%-1048576s" "$1 $number"; done >"$1/large"
}
fill finished 2
fill unfinished 8
fill copied 2
"$dagferry" --repo receiver add copied --copy >copied.cid
for name in finished unfinished; do "$dagferry" --repo sender add $name >$name.cid; done
address=/ip4/127.0.0.1/tcp/4010/p2p/$("$dagferry" --repo sender id)
exec 3< <(exec "$dagferry" --repo sender --json serve --listen /ip4/127.0.0.1/tcp/4010 --limit-rate 2MiB)
server=$!
read -r _ <&3

"$dagferry" --repo receiver get "$(<finished.cid)" --from "$address" -o finished.out
exec 4< <(exec "$dagferry" --repo receiver --json get "$(<unfinished.cid)" --from "$address" -o unfinished.out)
client=$!
grep -qE '"bytes":[45][0-9]{6},' <&4
kill -9 $client $server
wait
rm -f ./*/control.sock ./*/spare
tar --create --xz --file "$2" --owner 0 --group 0 --numeric-owner .
