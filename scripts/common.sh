# shellcheck shell=bash
# Sourced by the scripts beside it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
preset=${DAGFERRY_PRESET:-release}
export DAGFERRY_BUILD=$root/build/$preset
export DAGFERRY_NETWORK=none

# usage: one_at_a_time NAME COMMAND...
# Scripts may run side by side, but not install or compile the same thing at once.
one_at_a_time() {
  mkdir -p "$root/build"
  (
    flock 9
    # A service that a package starts must not inherit the lock.
    "${@:2}" 9>&-
    exit $?
  ) 9>"$root/build/$1.lock"
}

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
  one_at_a_time apt install_packages "${missing[@]}"
}

install_packages() {
  echo "Installing $*" >&2
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

need_build_packages() {
  need_packages g++ cmake ninja-build ccache mold pkgconf libboost1.81-dev libboost-url1.81-dev \
    libcli11-dev libcurl4-openssl-dev libfmt-dev libgmock-dev libgtest-dev libmurmurhash-dev \
    libprotozero-dev libsodium-dev libsqlite3-dev libssl-dev libtomlplusplus-dev nlohmann-json3-dev
  need_packages libexpat1-dev libgnutls28-dev libngtcp2-dev libngtcp2-crypto-gnutls-dev libpq-dev \
    libzstd-dev
  [ "$(uname -m)" != x86_64 ] || need_packages libipsec-mb-dev
}

# Sets python_tools to the folder that has pytest, ruff and mypy.
need_python_tools() {
  need_packages python3-venv
  python_tools=$root/build/python-tools/bin
  one_at_a_time pip install_python_tools
}

install_python_tools() {
  local folder=$root/build/python-tools
  cmp -s "$root/tests/requirements.txt" "$folder/installed.txt" && return
  /usr/bin/python3 -m venv "$folder"
  "$python_tools/pip" install -q --no-compile -r "$root/tests/requirements.txt"
  cp "$root/tests/requirements.txt" "$folder/installed.txt"
}

# Builds the named targets.
build() {
  need_build_packages
  [ -f "$DAGFERRY_BUILD/build.ninja" ] || cmake -S "$root" --preset "$preset" >/dev/null
  cmake --build "$DAGFERRY_BUILD" --parallel "$(nproc)" --target "$@"
}

# Builds the wheel around the library and the program that `build` has made, and sets wheel to it.
build_wheel() {
  need_packages python3-dev
  need_python_tools
  local folder=$DAGFERRY_BUILD/wheel
  cmake --install "$DAGFERRY_BUILD" --prefix "$folder/prefix" >/dev/null
  rm -f "$DAGFERRY_BUILD"/packages/*.whl
  "$python_tools/pip" wheel -q --no-deps --no-build-isolation -w "$DAGFERRY_BUILD/packages" "$root" \
    --config-settings build-dir="$folder/module" \
    --config-settings cmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache \
    --config-settings cmake.define.DAGFERRY_PREFIX="$folder/prefix"
  wheel=$(echo "$DAGFERRY_BUILD"/packages/*.whl)
}

# Installs that wheel among the Python tools.
install_wheel() {
  build_wheel
  one_at_a_time pip "$python_tools/pip" install -q --no-deps --force-reinstall "$wheel"
}

# Installs a conda-forge package in build/NAME, if there is a micromamba to do it with.
need_conda_package() {
  one_at_a_time conda install_conda_package "$@"
}

install_conda_package() {
  [ -d "$root/build/$1/bin" ] ||
    { command -v micromamba >/dev/null && micromamba create -yq -p "$root/build/$1" -c conda-forge "$1=$2"; }
}

# The Go peer's modules need a newer Go than Debian 12's.
has_go() {
  go list -C "$root/tests/interop/gopeer" -m >/dev/null 2>&1 && return
  need_conda_package go 1.26 && export PATH=$root/build/go/bin:$PATH
}

# With the same flags, `go vet` and `go build` share what they compile. Debugging information and
# frequent garbage collection would each add to the compiler's time.
run_go() {
  CGO_ENABLED=0 GOGC=400 one_at_a_time go go "$1" -C "$root/tests/interop/$2" \
    -gcflags=all=-dwarf=false -ldflags='-s -w' "${@:3}" .
}

# Sets DAGFERRY_GO_PEER, if there is a Go to build it with.
build_go_peer() {
  has_go || return 0
  export DAGFERRY_GO_PEER=$root/build/gopeer
  run_go build gopeer -o "$DAGFERRY_GO_PEER"
}

# Sets DAGFERRY_LASSIE, likewise.
build_lassie() {
  has_go || return 0
  export DAGFERRY_LASSIE=$root/build/lassie
  run_go build lassie -o "$DAGFERRY_LASSIE"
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

# Sets DAGFERRY_POSTGRES to the folder of its programs, and DAGFERRY_MINIO. Debian's PostgreSQL is
# used if it is there, but not installed, because that would start a server.
find_fleet_services() {
  local programs=(/usr/lib/postgresql/*/bin/initdb)
  if [ -x "${programs[-1]}" ]; then
    export DAGFERRY_POSTGRES=${programs[-1]%/*}
  elif need_conda_package postgresql 16; then
    export DAGFERRY_POSTGRES=$root/build/postgresql/bin
  fi
  if need_conda_package minio-server 2025.01.20; then
    export DAGFERRY_MINIO=$root/build/minio-server/bin/minio
  fi
}

need_fleet_services() {
  find_fleet_services
  [[ -n ${DAGFERRY_POSTGRES:-} && -n ${DAGFERRY_MINIO:-} ]] && return
  echo "PostgreSQL and MinIO come from conda-forge; install micromamba first" >&2
  exit 1
}

# Sets DAGFERRY_PROMTOOL. Its Debian package is only unpacked, because installing that would start
# a Prometheus server.
find_promtool() {
  local folder=$root/build/promtool
  DAGFERRY_PROMTOOL=$(command -v promtool || echo "$folder/usr/bin/promtool")
  export DAGFERRY_PROMTOOL
  [ ! -x "$DAGFERRY_PROMTOOL" ] || return 0
  mkdir -p "$folder"
  (cd "$folder" && one_at_a_time apt apt-get download -qq prometheus &&
    dpkg-deb -x ./*.deb . && rm ./*.deb) ||
    unset DAGFERRY_PROMTOOL
}

# Sets DAGFERRY_AXE, if there is an npm to download axe-core with.
find_axe() {
  local folder=$root/build/axe-core-4.14.1
  export DAGFERRY_AXE=$folder/package/axe.min.js
  [ ! -f "$DAGFERRY_AXE" ] || return 0
  mkdir -p "$folder"
  (cd "$folder" && npm pack --silent "axe-core@${folder##*-}" >/dev/null && tar xf ./*.tgz) ||
    unset DAGFERRY_AXE
}
