#!/usr/bin/env bash
# Usage: setup.sh VENV GROUP...
# Installs what is missing of each group: the Debian packages below, and these lists in requirements/:
#   GROUP.txt     Python packages, into VENV
#   GROUP.wheels  programs that come as wheels, unpacked into GROUP-wheels/ beside VENV
#   GROUP.conda   programs from conda-forge, into GROUP-conda/ beside VENV
set -euo pipefail

declare -A debian=(
  [build]="gcc g++ make curl libprotobuf-c-dev protobuf-c-compiler libisal-dev libmicrohttpd-dev libuv1-dev
           libnghttp2-dev libsimdjson-dev zlib1g-dev libpcre2-dev libutf8proc-dev
           libexpat1-dev libzip-dev libhwloc-dev libtomlplusplus-dev libcurl4-openssl-dev libxxhash-dev"
  [test]="libcmocka-dev python3-dev python3-venv"
  [emulators]="libsimde-dev gcc-aarch64-linux-gnu g++-aarch64-linux-gnu qemu-user"
  [clients]="chromium chromium-driver"
  [fuzz]="clang libclang-rt-dev"
  [plugins]="python3-venv"
  [triton]="nghttp2-client"
  [lint]="clang-format clang-tidy shellcheck python3-venv"
)

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

is_installed() {
  dpkg-query -W -f '${Architecture} ${db:Status-Status}\n' "$1" 2>/dev/null |
    grep -xE "($(dpkg --print-architecture)|all) installed" >/dev/null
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
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-remove --no-install-recommends "${missing[@]}" >/dev/null
}

# Unpacked, not installed: Debian 12 has it in the package of the Prometheus server, which would start.
unpack_promtool() (
  local folder=$1 package=promtool
  [[ ! -x $folder/usr/bin/promtool ]] || return 0
  echo "Unpacking promtool into $folder"
  as_root apt-get update -qq
  apt-cache show "$package" 2>/dev/null | grep '^Filename' >/dev/null || package=prometheus
  rm -rf "$folder"
  mkdir -p "$folder"
  cd "$folder"
  apt-get download -qq -o APT::Sandbox::User=root "$package"
  dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/bin/promtool
  rm ./*.deb
)

# Arm's builds of the libraries, unpacked: some cannot be installed beside this machine's own.
unpack_sysroot() (
  local folder=$1 package link
  read -r -d '' -a libraries < <(grep -oE '[^ ]+-dev' <<<"${debian[build]} libcmocka-dev") || true
  [[ $(cat "$folder/packages" 2>/dev/null) != "${libraries[*]}" ]] || return 0
  echo "Unpacking Arm's libraries into $folder"
  rm -rf "$folder"
  mkdir -p "$folder"/apt/{lists,archives}/partial
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o Dir::State="$folder/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$folder/apt"
    -o APT::Sandbox::User=root -o Debug::NoLocking=1)
  "${apt[@]}" update
  "${apt[@]}" install -y --download-only --no-install-recommends libstdc++6 "${libraries[@]}"
  for package in "$folder"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$folder"; done
  find "$folder" -type l -lname '/*' | while read -r link; do
    ln -snf "$folder$(readlink "$link")" "$link"
  done
  rm -r "$folder/apt"
  echo "${libraries[*]}" >"$folder/packages"
)

pip_install() {
  "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
}

# The install_KIND functions take a list and the folder to install it into.
install_txt() {
  pip_install -r "$1"
}

# The platform is named because pip would pass over a wheel that wants a newer C library.
install_wheels() {
  rm -rf "$2"
  pip_install --no-deps --no-compile --only-binary :all: --target "$2" -r "$1" \
    --platform "manylinux_2_35_$(uname -m)" --platform "manylinux_2_38_$(uname -m)"
}

install_conda() {
  if ! command -v micromamba >/dev/null; then
    echo "$1 lists programs from conda-forge, and micromamba, which installs them, is not on PATH." >&2
    echo "Get it from https://mamba.readthedocs.io and run this again; \`make test\` does without." >&2
    exit 1
  fi
  local specs
  mapfile -t specs < <(grep -v '^#' "$1")
  rm -rf "$2"
  micromamba create --quiet --yes --prefix "$2" --override-channels -c conda-forge "${specs[@]}"
}

# A copy of each list in its folder records that it is installed.
install_list() {
  local group=$1 kind=$2 list folder=$venv
  list=$(dirname "$0")/requirements/$group.$kind
  [[ -f $list ]] || return 0
  if [[ ! -x $venv/bin/python || ! -x $venv/bin/pip ]]; then python3 -m venv --clear "$venv"; fi
  [[ $kind == txt ]] || folder=$(dirname "$venv")/$group-$kind
  if cmp -s "$list" "$folder/installed-$group.$kind"; then return; fi
  echo "Installing into $folder: $(grep -v '^#' "$list" | paste -sd' ')"
  "install_$kind" "$list" "$folder"
  cp "$list" "$folder/installed-$group.$kind"
}

# A parallel make may start several, which would install over each other.
exec {lock}<"$0"
flock "$lock"

venv=$1
shift
packages=()
for group; do
  read -r -d '' -a more <<<"${debian[$group]-}" || true
  packages+=("${more[@]}")
done
if ((${#packages[@]})); then install_debian "${packages[@]}"; fi
for group; do
  for kind in txt wheels conda; do install_list "$group" "$kind"; done
  if [[ $group == clients ]]; then unpack_promtool "$(dirname "$venv")/promtool"; fi
  if [[ $group == emulators ]]; then unpack_sysroot "$(dirname "$venv")/arm64"; fi
done
