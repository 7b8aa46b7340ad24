#!/bin/sh
# Makes this machine a Quorate server or host under systemd. Run again, it upgrades, and keeps the settings that it is
# not given, or all of them if the new ones do not work. It stops no etcd. See docs/deployment.md.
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

# Only what systemd can find counts.
own_node=$(command -v node) || true
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
[ -z "$own_node" ] || has node || fail "Node is at $own_node, and systemd looks only in $PATH: install it there"

# What is missing comes from the distribution.
missing=
has npm || missing='nodejs npm'
has "$program" || missing="$missing $deb"
# etcd 3.4 restores snapshots with etcdctl.
[ "$role" != agent ] || has etcdutl || has etcdctl || missing="$missing etcd-client"
if [ -n "$missing" ] && has apt-get; then
  # Debian's package would start a service of its own, on the same ports.
  has "$program" || systemctl mask "$program.service"
  apt-get update -qq
  # shellcheck disable=SC2086
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
fi
has npm && node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' ||
  fail "install Node 20 or later, with npm, where systemd looks ($PATH), and run this again"
npm install --global "$(realpath "$package")"
shipped=$(npm root --global)/quorate/compose/systemd
case $(realpath -m "$(command -v quorate || echo /)") in
  "$(realpath "$shipped/../..")"/*) ;;
  *) fail "systemd would not find the quorate that npm has put in $(npm root --global): set npm's prefix to /usr/local" ;;
esac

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
as_service() { setpriv --reuid "$user" --regid "$user" --init-groups env -C / HOME="$home" "$@"; }
as_service quorate --version >/dev/null ||
  fail "the user $user cannot run quorate with $(realpath "$(command -v node)"): install both outside any home folder"

# From here on, a run that fails puts back the files that it found, and the service that ran on them.
unit=quorate-$role.service
files=$settings
[ "$role" = server ] || files="$files $credentials"
earlier=$(mktemp -d /etc/quorate/earlier.XXXXXX)
for file in $files; do [ ! -e "$file" ] || cp -p "$file" "$earlier"; done
restarted=
undo() {
  if [ -n "$restarted" ] && [ ! -e "$earlier/$role.env" ]; then
    echo "The $role goes on trying. Its settings are in $settings." >&2
  else
    for file in $files; do
      if [ -e "$earlier/${file##*/}" ]; then mv "$earlier/${file##*/}" "$file"; else rm -f "$file"; fi
    done
    if [ -n "$restarted" ] && systemctl restart "$unit"; then
      echo "The earlier settings and credentials are back, and the $role was restarted on them." >&2
    fi
  fi
  rm -r "$earlier"
}
trap undo EXIT
trap 'exit 130' HUP INT TERM

# A URL in it may hold a password.
[ -e "$settings" ] || install -m 600 /dev/null "$settings"
value_of() { sed -n "s/^$1=['\"]\{0,1\}\([^'\"]*\).*/\1/p" "$settings" | tail -n 1; }
keep() {
  case $2 in *\'*) usage "$1 cannot hold a single quote, as $2 does" ;; esac
  sed -i -e "/^$1=/d" -e "\$a\\" "$settings"
  printf "%s='%s'\n" "$1" "$2" >>"$settings"
}
for setting; do
  name=${setting%%=*} value=${setting#*=}
  # The service starts in /.
  case $name=$value in
    QUORATE_ETCD_BIN=?*) value=$(printf %s "$value" | xargs -d , realpath -ms -- | paste -sd ,) ;;
    QUORATE_DIR=?* | QUORATE_ETCD_DIR=?* | QUORATE_REQUIRE_MOUNT=?* | QUORATE_CREDENTIALS=?* | \
      QUORATE_SECRET_FILE=?* | QUORATE_HTTP_TOKEN_FILE=?* | QUORATE_SNAPSHOT_DIR=?* | \
      QUORATE_NATS_BIN=*/* | QUORATE_SNAPSHOT_HOOK=*/*) value=$(realpath -ms -- "$value") ;;
  esac
  keep "$name" "$value"
done
[ -n "$(value_of QUORATE_DIR)" ] || keep QUORATE_DIR "$home"
dir=$(value_of QUORATE_DIR)

if [ "$role" = agent ] && [ -n "$given_credentials" ]; then
  install -g "$user" -m 640 "$given_credentials" "$credentials.new"
  mv "$credentials.new" "$credentials"
  keep QUORATE_CREDENTIALS "$credentials"
fi

# These two take a name and a path, and follow ProtectHome, PrivateTmp and ProtectSystem in quorate-server.service.
must_see() {
  case $role:$(realpath -m "$2")/ in
    server:/home/* | server:/root/* | server:/run/user/* | server:/tmp/* | server:/var/tmp/*)
      fail "$1 is $2, and the server's unit hides home and temporary folders: use another place"
      ;;
  esac
}
must_not_be_protected() {
  must_see "$@"
  case $role:$(realpath -m "$2")/ in
    server:/etc/* | server:/usr/* | server:/boot/* | server:/efi/*)
      fail "$1 is $2, which the server would have to write, and its unit makes /etc, /usr and /boot read-only"
      ;;
  esac
}
must_see node "$(command -v node)"
for name in QUORATE_CREDENTIALS QUORATE_SECRET_FILE QUORATE_HTTP_TOKEN_FILE; do
  file=$(value_of $name)
  [ -n "$file" ] || continue
  must_see $name "$file"
  if [ $name = QUORATE_SECRET_FILE ] && [ ! -e "$file" ]; then
    must_not_be_protected $name "$file"
  else
    as_service test -r "$file" || fail "$name is $file, which the user $user cannot read"
  fi
done

# Prints the volume that a folder is meant to be on, if that is not mounted.
absent_volume_of() {
  { value_of QUORATE_REQUIRE_MOUNT; findmnt --fstab --noheadings --list --output TARGET || true; } 2>/dev/null |
    while read -r point; do
      case $point:$1/ in /*:"$point"/*) mountpoint -q "$point" || echo "$point" ;; esac
    done
}
for name in QUORATE_DIR QUORATE_ETCD_DIR QUORATE_SNAPSHOT_DIR; do
  folder=$(value_of $name)
  [ -n "$folder" ] || continue
  must_not_be_protected $name "$folder"
  # The agent waits for that, and says so.
  [ $name != QUORATE_ETCD_DIR ] || [ -z "$(absent_volume_of "$folder")" ] || continue
  if [ ! -e "$folder" ]; then
    volume=$(absent_volume_of "$folder" | head -n 1)
    [ -z "$volume" ] || fail "$name is $folder, and $volume is not mounted"
    install -d -m 700 "$folder"
  fi
  # A new volume belongs to root. A folder that is in use is left alone.
  if [ -d "$folder" ] && [ -z "$(ls -A -I lost+found "$folder")" ]; then chown "$user:$user" "$folder"; fi
  as_service test -d "$folder" -a -w "$folder" || fail "$name is $folder, which the user $user cannot write to"
done
secret=$(value_of QUORATE_SECRET_FILE)
if [ -n "$secret" ] && [ ! -e "$secret" ]; then
  [ -e "${secret%/*}/" ] || install -d -o "$user" -g "$user" -m 700 "${secret%/*}"
  as_service test -w "${secret%/*}/" || fail "QUORATE_SECRET_FILE is $secret, which the user $user cannot create"
fi

for name in $units; do install -D -m 644 "$shipped/$name.service" "/etc/systemd/system/$name.service"; done
systemctl daemon-reload
systemctl enable "$unit"
restarted=yes
systemctl restart "$unit"

# systemd knows only that it was started, and starts it again whenever it exits.
main_pid() { systemctl show --property MainPID --value "$unit"; }
pid=$(main_pid)
give_up() {
  journalctl --unit "$unit" --lines 8 --output cat --no-pager >&2 || true
  fail "the $role $1: see journalctl -u quorate-$role"
}
must_still_run() { [ "$pid" != 0 ] && [ "$(main_pid)" = "$pid" ] || give_up 'has exited'; }

nats=$(value_of QUORATE_NATS) login=$(value_of QUORATE_CREDENTIALS) own_bus=
if [ "$role" = server ] && { [ -z "$nats$login" ] || [ -n "$(value_of QUORATE_LISTEN)$(value_of QUORATE_ADVERTISE)" ]; }; then
  nats='' login=$dir/control-plane.json own_bus=yes
fi
ask_bus() (
  export QUORATE_NATS="$nats" QUORATE_CREDENTIALS="$login"
  as_service quorate hosts "$@"
)
is_up() {
  case $role in
    agent) as_service quorate agent status --dir "$dir" --json | grep '"running": true' ;;
    server) [ -z "$own_bus" ] || ask_bus ;;
  esac
}
deadline=$(($(date +%s) + 60))
until sleep 1 && is_up >/dev/null 2>&1; do
  must_still_run
  [ "$(date +%s)" -lt "$deadline" ] || give_up 'is not up after 60 s'
done

# A service outlasts a bus that is away or turns it away, so the installer logs in as the service does.
reached=
if [ -z "$own_bus" ]; then
  answer=$(ask_bus --json 2>/dev/null) || true
  field() { printf '%s\n' "$answer" | sed -n "s/.*\"$1\": *\"\(\([^\"\\]\|\\\\.\)*\)\".*/\1/p" | head -n 1; }
  case $answer in '['*) code=none ;; *) code=$(field code) ;; esac
  case $code in
    # A host may not list the others, and it takes a server to say so.
    none | forbidden) reached=', and its bus lets it in' ;;
    credentials-* | bus-untrusted) fail "$(field message)" ;;
    *) echo "warning: the control plane did not answer, and the $role goes on trying: $(field message)" >&2 ;;
  esac
fi
# Some faults end a service only once it has read its folder, or the bus's version.
sleep 3
must_still_run

trap - EXIT
rm -r "$earlier"
echo "The $role is installed and started$reached. Its settings are in $settings."
