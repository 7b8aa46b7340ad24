#!/bin/sh
# Makes this machine a Quorate server or host under systemd, or upgrades it. It stops no etcd. See docs/deployment.md.
# This file only gets the package and checks it. The rest of the installer is in the package, under compose/installer.
set -eu
umask 022

fail() { printf 'error: %s\n' "$*" >&2; exit 1; }
usage() {
  printf 'error: %s\nusage: install.sh server|agent PACKAGE|URL [QUORATE_NAME=VALUE]...\n' "$*" >&2
  exit 2
}

# The URL goes to curl on stdin, since it may hold a password or a signature.
download() {
  printf 'url = "%s"\n' "$(printf %s "$1" | sed 's/["\\]/\\&/g')" |
    curl --config - --fail --silent --show-error --location --globoff --proto "=$protocols" \
      --retry 5 --retry-connrefused --output "$2"
}

# Leaves the package's path in $file, and the path that its list of checksums would have in $sums.
get_package() {
  case $package in
    https://*) protocols=https ;;
    http://*)
      [ -n "$checksum" ] || usage 'anyone on the way can change a download over http: use https, or pass QUORATE_SHA256'
      protocols=http,https
      ;;
    *)
      [ -f "$package" ] || usage "there is no file $package: make one with \"npm run dist\""
      name=${package##*/} file=$(realpath -s -- "$package") sums=$(dirname -- "$package")/SHA256SUMS
      return
      ;;
  esac
  command -v curl >/dev/null || fail 'a download needs curl'
  location=${package%%\?*}
  name=${location##*/}
  file=$scratch/download/$name sums=$scratch/SHA256SUMS
  mkdir "$scratch/download"
  download "$package" "$file" || fail "$name could not be downloaded"
  [ -n "$checksum" ] || download "${location%/*}/SHA256SUMS" "$sums" 2>/dev/null ||
    echo "warning: SHA256SUMS could not be downloaded from beside $name, so only TLS protects it" >&2
}

verify_package() {
  if [ -z "$checksum" ] && [ -f "$sums" ]; then
    # Only ASCII is kept, since the list may have been saved on Windows.
    tr -cd '\n -~' <"$sums" >"$scratch/listed"
    while read -r sum listed || [ -n "$sum" ]; do
      [ "${listed##*[*/]}" != "$name" ] || checksum=$sum
    done <"$scratch/listed"
    [ -n "$checksum" ] || echo "warning: SHA256SUMS does not list $name, so it is not checked" >&2
  fi
  [ -n "$checksum" ] || return 0
  actual=$(sha256sum <"$file" | cut -d ' ' -f 1)
  [ "$actual" = "$(printf %s "$checksum" | tr A-F a-f)" ] ||
    fail "$name has the checksum $actual, and should have $checksum. Nothing was installed."
}

unpack_installer() {
  case $name in
    *.deb)
      command -v dpkg-deb >/dev/null || fail 'this machine has no dpkg: use the .tar.gz archive'
      dpkg-deb --fsys-tarfile "$file"
      ;;
    *) gzip -dc "$file" ;;
  esac | tar -x -C "$scratch" --wildcards --transform 's,.*/,,' '*/compose/installer/*.sh' 2>/dev/null ||
    fail "$name is damaged, or is no package of Quorate 0.2 or later"
}

# All of the work is in a function, so that a script that is cut short on its way through a pipe does nothing.
main() {
  [ $# -ge 2 ] || usage 'name a role and a package'
  role=$1 package=$2 checksum=${QUORATE_SHA256:-}
  shift 2
  for setting; do
    case $setting in QUORATE_SHA256=*) checksum=${setting#*=} ;; esac
  done
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  trap 'exit 130' HUP INT TERM
  get_package
  verify_package
  unpack_installer
  QUORATE_INSTALLING=$package sh "$scratch/package.sh" "$file" "$role" "$@" </dev/null
}

main "$@"
