# shellcheck shell=bash
# Sourced by the scripts beside it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
preset=${DAGFERRY_PRESET:-release}
export DAGFERRY_BUILD=$root/build/$preset

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs those of the named Debian packages that are missing.
need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian; make sure that you have the likes of: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "Installing ${missing[*]}" >&2
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_build_packages() {
  need_packages g++ cmake ninja-build ccache pkgconf libboost1.81-dev libcli11-dev \
    libcurl4-openssl-dev libfmt-dev libgmock-dev libgtest-dev libmurmurhash-dev libprotozero-dev \
    libsodium-dev libsqlite3-dev libssl-dev libtomlplusplus-dev nlohmann-json3-dev
  [ "$(uname -m)" != x86_64 ] || need_packages libipsec-mb-dev
}

# Sets python_tools to the folder that has pytest, ruff and mypy.
need_python_tools() {
  need_packages python3-venv
  local folder=$root/build/python-tools
  python_tools=$folder/bin
  cmp -s "$root/tests/requirements.txt" "$folder/installed.txt" && return
  /usr/bin/python3 -m venv "$folder"
  "$python_tools/pip" install -q -r "$root/tests/requirements.txt"
  cp "$root/tests/requirements.txt" "$folder/installed.txt"
}

# Builds the named targets.
build() {
  need_build_packages
  [ -f "$DAGFERRY_BUILD/build.ninja" ] || cmake -S "$root" --preset "$preset" >/dev/null
  cmake --build "$DAGFERRY_BUILD" --parallel "$(nproc)" --target "$@"
}

# Installs a conda-forge package in build/NAME, if there is a micromamba to do it with.
need_conda_package() {
  [ -d "$root/build/$1/bin" ] ||
    { command -v micromamba >/dev/null && micromamba create -yq -p "$root/build/$1" -c conda-forge "$1=$2"; }
}

# The Go peer's modules need a newer Go than Debian 12's.
has_go() {
  go list -C "$root/tests/interop/gopeer" -m >/dev/null 2>&1 && return
  need_conda_package go 1.26 && export PATH=$root/build/go/bin:$PATH CGO_ENABLED=0
}

# Sets DAGFERRY_GO_PEER, if there is a Go to build it with.
build_go_peer() {
  has_go || return 0
  export DAGFERRY_GO_PEER=$root/build/gopeer
  go build -C "$root/tests/interop/gopeer" -o "$DAGFERRY_GO_PEER" .
}

# Sets DAGFERRY_LASSIE, likewise.
build_lassie() {
  has_go || return 0
  export DAGFERRY_LASSIE=$root/build/lassie
  go build -C "$root/tests/interop/lassie" -o "$DAGFERRY_LASSIE" .
}

# Sets DAGFERRY_KUBO, if there is a Kubo 0.40.
find_kubo() {
  local candidate
  for candidate in "${DAGFERRY_KUBO:-}" "$(command -v ipfs || true)"; do
    if [[ -x $candidate && $("$candidate" version -n) == 0.40.* ]]; then
      export DAGFERRY_KUBO=$candidate
      return
    fi
  done
  unset DAGFERRY_KUBO
  if need_conda_package kubo 0.40; then export DAGFERRY_KUBO=$root/build/kubo/bin/ipfs; fi
}

# Sets DAGFERRY_PROMTOOL. Its Debian package is only unpacked, because installing that would start
# a Prometheus server.
find_promtool() {
  local folder=$root/build/promtool
  DAGFERRY_PROMTOOL=$(command -v promtool || echo "$folder/usr/bin/promtool")
  export DAGFERRY_PROMTOOL
  [ ! -x "$DAGFERRY_PROMTOOL" ] || return 0
  mkdir -p "$folder"
  (cd "$folder" && apt-get download -qq prometheus && dpkg-deb -x ./*.deb . && rm ./*.deb) ||
    unset DAGFERRY_PROMTOOL
}
