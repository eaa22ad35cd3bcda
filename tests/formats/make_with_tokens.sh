#!/usr/bin/env bash
# usage: tests/formats/make_with_tokens.sh DAGFERRY ARCHIVE
# As make.sh, for a server that asks for a token and a client that presents it. Both are killed in
# the middle of a pull, a push and a fetch from the server's gateway.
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
  mkdir "$1"
  for number in $(seq "$2"); do printf "%-1048576s" "$1 $number"; done >"$1/large"
}
for name in pulled pushed relayed; do fill $name 24; done
fill uploaded 1
echo token-of-format-one >token
for name in pulled relayed; do "$dagferry" --repo server add $name >$name.cid; done
address=/ip4/127.0.0.1/tcp/4010/p2p/$("$dagferry" --repo server id)
# The transfers must not be overdue whenever the archive is unpacked.
patient=(--idle-timeout 87600h --accept-timeout 87600h)

exec 3< <(exec "$dagferry" --repo server --json serve --listen /ip4/127.0.0.1/tcp/4010 \
  --gateway 127.0.0.1:4012 --token-file token --accept-push any --inbox inbox "${patient[@]}")
server=$!
exec 4< <(exec "$dagferry" --repo client --json serve --listen /ip4/127.0.0.1/tcp/4020)
daemon=$!
read -r _ <&3
read -r _ <&4

client() { "$dagferry" --repo client "$@" --token-file token "${patient[@]}"; }
client push uploaded --to "$address" >uploaded.cid
slowly=(--detach --limit-rate 1MiB)
client get "$(<pulled.cid)" --from "$address" -o pulled.out "${slowly[@]}"
client push pushed --to "$address" "${slowly[@]}"
client get "$(<relayed.cid)" --from http://127.0.0.1:4012 -o relayed.out "${slowly[@]}"
sleep 9
kill -9 $daemon $server
wait
rm -f ./*/control.sock ./*/spare
tar --create --xz --file "$2" --owner 0 --group 0 --numeric-owner .
