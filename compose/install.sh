#!/bin/sh
# Makes this machine a Quorate server or host under systemd. Run again, it upgrades, and keeps the settings that it is
# not given. It stops no etcd. See docs/deployment.md.
set -eu
umask 022

fail() { printf 'error: %s\n' "$*" >&2; exit 1; }
usage() {
  printf 'error: %s\nusage: install.sh server|agent PACKAGE [QUORATE_NAME=VALUE]...\n' "$*" >&2
  exit 2
}
has() { command -v "$1" >/dev/null; }

[ $# -ge 2 ] || usage 'name a role and a package'
role=$1 package=$2
shift 2
case $role in
  server) user=quorate-server program=nats-server deb=nats-server units=quorate-server ;;
  agent) user=quorate program=etcd deb=etcd-server units='quorate-agent quorate-members' ;;
  *) usage "$role is no role" ;;
esac
[ -f "$package" ] || usage "there is no file $package: make one with \"npm pack\""

home=/var/lib/$user
settings=/etc/quorate/$role.env
credentials=/etc/quorate/credentials.json
given_credentials=
for setting; do
  case $setting in
    *\'* | *'
'*) usage "${setting%%=*} cannot hold a single quote or a line break" ;;
    QUORATE_CREDENTIALS=*) given_credentials=${setting#*=} ;;
    QUORATE_?*=*) ;;
    *) usage "$setting is no QUORATE_NAME=VALUE" ;;
  esac
done
[ -z "$given_credentials" ] || [ -f "$given_credentials" ] || usage "there is no file $given_credentials"
[ "$(id -u)" = 0 ] || fail 'this needs root'
has systemctl || fail 'this needs systemd'

# What is missing comes from the distribution.
PATH=$PATH:/usr/sbin:/sbin
missing=
has npm || missing='nodejs npm'
has "$program" || missing="$missing $deb"
if [ -n "$missing" ] && has apt-get; then
  # Debian's package would start a service of its own, on the same ports.
  has "$program" || systemctl mask "$program.service"
  apt-get update -qq
  # shellcheck disable=SC2086
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
fi
has npm && node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' ||
  fail 'install Node 20 or later, with npm, and run this again'
npm install --global "$(realpath "$package")"
shipped=$(npm root --global)/quorate/compose/systemd

# A misspelt variable would be ignored.
help=$(quorate "$role" --help)
for setting; do
  case "$help QUORATE_LOG_LEVEL)" in
    *"${setting%%=*})"*) ;;
    *) usage "\"quorate $role --help\" lists no ${setting%%=*}" ;;
  esac
done

id "$user" >/dev/null 2>&1 || useradd --system --user-group --home-dir "$home" --shell /usr/sbin/nologin "$user"
install -d -o "$user" -g "$user" -m 700 "$home"
install -d /etc/quorate

# A URL in it may hold a password.
[ -e "$settings" ] || install -m 600 /dev/null "$settings"
value_of() { sed -n "s/^$1=['\"]\{0,1\}\([^'\"]*\).*/\1/p" "$settings" | tail -n 1; }
keep() {
  sed -i -e "/^$1=/d" -e "\$a\\" "$settings"
  printf "%s='%s'\n" "$1" "$2" >>"$settings"
}
for setting; do keep "${setting%%=*}" "${setting#*=}"; done
[ -n "$(value_of QUORATE_DIR)" ] || keep QUORATE_DIR "$home"
dir=$(value_of QUORATE_DIR)

if [ "$role" = agent ] && [ -n "$given_credentials" ]; then
  install -g "$user" -m 640 "$given_credentials" "$credentials.new"
  mv "$credentials.new" "$credentials"
  keep QUORATE_CREDENTIALS "$credentials"
fi
# A new volume belongs to root. A folder that is missing or in use is left alone.
for folder in "$dir" "$(value_of QUORATE_ETCD_DIR)"; do
  if [ -d "$folder" ] && [ -z "$(ls -A -I lost+found "$folder")" ]; then chown "$user:$user" "$folder"; fi
done

for unit in $units; do install -D -m 644 "$shipped/$unit.service" "/etc/systemd/system/$unit.service"; done
systemctl daemon-reload
systemctl enable "quorate-$role.service"
systemctl restart "quorate-$role.service"

# systemd knows only that it was started. A server on another's bus has no operator's file to be asked with.
is_up() {
  case $role in
    agent) quorate agent status --dir "$dir" --json | grep '"running": true' ;;
    server)
      [ -n "$(value_of QUORATE_NATS)$(value_of QUORATE_CREDENTIALS)" ] ||
        quorate hosts --credentials "$dir/operator.json"
      ;;
  esac
}
deadline=$(($(date +%s) + 60))
until sleep 1 && is_up >/dev/null 2>&1; do
  [ "$(date +%s)" -lt "$deadline" ] || fail "the $role is installed, but is not up: see journalctl -u quorate-$role"
done
echo "The $role is installed and started. Its settings are in $settings."
