#!/usr/bin/env bash
# Usage: setup.sh VENV GROUP...
# Installs what is missing of each group: the Debian packages below, and into VENV the Python
# packages of requirements/GROUP.txt.
set -euo pipefail

declare -A debian=(
  [build]="gcc g++ make curl libprotobuf-c-dev protobuf-c-compiler libmicrohttpd-dev libuv1-dev
           libnghttp2-dev libsimdjson-dev zlib1g-dev"
  [test]="libcmocka-dev python3-venv"
  [emulators]="libsimde-dev gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
               libcmocka-dev:arm64 libc6:arm64"
  [lint]="clang-format clang-tidy shellcheck python3-venv"
)

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

is_installed() {
  local arch=${1#*:}
  [[ $1 == *:* ]] || arch="$(dpkg --print-architecture)|all"
  dpkg-query -W -f '${Architecture} ${db:Status-Status}\n' "$1" 2>/dev/null |
    grep -xE "($arch) installed" >/dev/null
}

install_debian() {
  local package missing=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu, so check yourself that you have the likes of: $*"
    return
  fi
  for package; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]})) || return 0
  echo "Installing system packages: ${missing[*]}"
  [[ ${missing[*]} != *:arm64* ]] || as_root dpkg --add-architecture arm64
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-remove --no-install-recommends "${missing[@]}" >/dev/null
}

# A copy of each list in the environment records that it is installed.
install_python() {
  local list=$1 record=$venv/installed-${1##*/}
  if [[ ! -x $venv/bin/python || ! -x $venv/bin/pip ]]; then python3 -m venv --clear "$venv"; fi
  if cmp -s "$list" "$record"; then return; fi
  echo "Installing Python packages into $venv: $(grep -v '^#' "$list" | paste -sd' ')"
  "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$list"
  cp "$list" "$record"
}

venv=$1
shift
packages=()
for group; do
  read -r -d '' -a more <<<"${debian[$group]-}" || true
  packages+=("${more[@]}")
done
if ((${#packages[@]})); then install_debian "${packages[@]}"; fi
for group; do
  list=$(dirname "$0")/requirements/$group.txt
  if [[ -f $list ]]; then install_python "$list"; fi
done
