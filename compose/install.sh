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
  server) user=quorate-server program=nats-server deb=nats-server units=quorate-server.service ;;
  agent)
    user=quorate program=etcd deb=etcd-server
    units='quorate-agent.service quorate-members.service quorate-etcd.service quorate-volume@.service'
    ;;
  *) usage "$role is no role" ;;
esac
[ -f "$package" ] || usage "there is no file $package: make one with \"npm pack\""

home=/var/lib/$user
settings=/etc/quorate/$role.env
credentials=/etc/quorate/credentials.json
given_credentials='' given_program='' release=
for setting; do
  case $setting in
    *\'* | *'
'*) usage "${setting%%=*} cannot hold a single quote or a line break" ;;
    QUORATE_CREDENTIALS=*) given_credentials=${setting#*=} ;;
    QUORATE_ETCD_BIN=?* | QUORATE_NATS_BIN=?*) given_program=yes ;;
    QUORATE_ETCD_RELEASE=*) release=${setting#*=} ;;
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

# On a new machine, unattended upgrades may hold apt's locks for minutes. apt itself can wait for only one of them.
apt_get() {
  # needrestart would restart the services that use an outdated library, and one of them may be an etcd.
  export NEEDRESTART_SUSPEND=1
  told=
  until { complaint=$(LC_ALL=C DEBIAN_FRONTEND=noninteractive apt-get -y -qq "$@" 2>&1 >&3 </dev/null); } 3>&1; do
    case $complaint in *'Could not get lock'*) ;; *) fail "apt-get $*: $complaint" ;; esac
    [ -n "$told" ] || printf 'Waiting for apt: %s\n' "$complaint" | head -n 1 >&2
    told=yes
    sleep 3
  done
}
updated=
apt_update() { [ -n "$updated" ] || apt_get update; updated=yes; }
apt_install() { apt_update; apt_get install --no-install-recommends "$@"; }

if ! has npm && has apt-get; then apt_install nodejs npm; fi
has npm && node -e 'process.exit(process.features.require_module ? 0 : 1)' ||
  fail "install Node 20.19, 22.12 or later, with npm, where systemd looks ($PATH), and run this again"
npm install --global "$(realpath "$package")"
shipped=$(npm root --global)/quorate/compose/systemd
case $(realpath -m "$(command -v quorate || echo /)") in
  "$(realpath "$shipped/../..")"/*) ;;
  *) fail "systemd would not find the quorate that npm has put in $(npm root --global): set npm's prefix to /usr/local" ;;
esac

# A misspelt variable would be ignored.
help="$(quorate "$role" --help) QUORATE_LOG_LEVEL) QUORATE_DOWNLOAD_MIRROR)"
[ "$role" = server ] || help="$help QUORATE_ETCD_RELEASE)"
for setting; do
  case $help in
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
    QUORATE_ETCD_RELEASE=*) continue ;;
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

nats=$(value_of QUORATE_NATS) login=$(value_of QUORATE_CREDENTIALS) own_bus=
if [ "$role" = server ] && { [ -z "$nats$login" ] || [ -n "$(value_of QUORATE_LISTEN)$(value_of QUORATE_ADVERTISE)" ]; }; then
  nats='' login=$dir/control-plane.json own_bus=yes
fi

# A supported etcd or nats-server that is here already stays. Otherwise it takes the distribution's if that is supported,
# and else its makers' release. No program is overwritten, since it may be running: each release has a folder of its own.
releases=/usr/local/lib/quorate
mirror=$(value_of QUORATE_DOWNLOAD_MIRROR)
export QUORATE_DOWNLOAD_MIRROR="${mirror:-${QUORATE_DOWNLOAD_MIRROR:-}}"
case $role in server) variable=QUORATE_NATS_BIN ;; agent) variable=QUORATE_ETCD_BIN ;; esac
present=$(value_of $variable)
[ -n "$present" ] || present=$(command -v "$program") || true

verdict=
supported() { verdict=$(quorate programs check "$program" "$1" 2>&1); }
has_supported() {
  rest=$present,
  while [ -n "${rest%,}" ]; do
    ! supported "${rest%%,*}" || return 0
    rest=${rest#*,}
  done
  return 1
}
# Puts a fetched program on PATH, unless the user has put another there.
link() {
  target=/usr/local/bin/${1##*/}
  case $(readlink "$target") in "$releases"/*) ;; *) [ ! -e "$target" ] || return 0 ;; esac
  [ ! -e "$1" ] || ln -sf "$1" "$target"
}
from_makers() {
  fetched=$(quorate programs fetch "$program" --to "$releases" "$@") || return 1
  if [ "$role" = server ]; then
    keep $variable "$fetched"
    link "$fetched"
  else
    # New clusters take the first. Members that run one of the others go on doing so until they are upgraded.
    others=$(printf %s "$present" | tr , '\n' | grep -vxF "$fetched" | paste -sd ,)
    keep $variable "$fetched${others:+,$others}"
    link "${fetched}ctl"
    link "${fetched}utl"
  fi
}
from_distribution() {
  # The package would start a service of its own, on the same ports. Masking that would make its scripts print errors.
  mkdir -p "/etc/systemd/system/$program.service.d"
  printf '[Unit]\n# Quorate runs %s itself, on the same ports.\nConditionPathExists=!/etc/quorate\n' "$program" \
    >"/etc/systemd/system/$program.service.d/quorate.conf"
  apt_install "$deb"
}
# Finds an etcd that is not on PATH. The package and its drop-in would take that one's unit, or its folder.
has_other_etcd() {
  [ "$role" = agent ] && { grep -qsx etcd /proc/[0-9]*/comm || systemctl cat etcd.service >/dev/null 2>&1; }
}
provide_program() {
  if [ -n "$release" ]; then
    from_makers --release "$release" || exit 1
    return
  fi
  ! has_supported || return 0
  if [ -z "$present" ] && has apt-get && ! has_other_etcd; then
    apt_update
    offered=$(LC_ALL=C apt-cache policy "$deb" | sed -n 's/^ *Candidate: \([0-9]\)/\1/p')
    if [ -n "$offered" ] && supported "$offered"; then
      from_distribution
      return
    elif [ "$QUORATE_DOWNLOAD_MIRROR" = off ]; then
      from_distribution
      present=$program
    fi
  fi
  # The user's own choice stands, and a machine that worked goes on working when nothing can be fetched.
  case $role:$(value_of $variable) in server:"$releases"/* | server: | agent:*) chosen=$given_program ;; *) chosen=yes ;; esac
  if [ -z "$chosen" ] && [ "$QUORATE_DOWNLOAD_MIRROR" != off ]; then
    [ -z "$verdict" ] || echo "Taking the makers' release, since $verdict." >&2
    ! from_makers || return 0
  fi
  [ -n "$present" ] || ! has_other_etcd ||
    fail "this machine's etcd is not on PATH, and the distribution's package would disturb it: pass QUORATE_ETCD_BIN with the path of an etcd program"
  [ -n "$present" ] ||
    fail "this machine has no $program: install one, or pass QUORATE_DOWNLOAD_MIRROR=off to take the distribution's, supported or not"
  echo "warning: ${verdict:-this $program is unsupported}, and stays in use" >&2
}
if [ "$role" = agent ] || [ -n "$own_bus" ]; then provide_program; fi
# Restores need etcdutl, or with etcd 3.4 etcdctl.
if [ "$role" = agent ] && ! has etcdutl && ! has etcdctl && has apt-get; then apt_install etcd-client; fi

for name in $units; do install -D -m 644 "$shipped/$name" "/etc/systemd/system/$name"; done
install -D -m 755 "$shipped/quorate-volumes" /etc/systemd/system-generators/quorate-volumes
if [ "$role" = agent ]; then
  # needrestart would restart these after an update of libc, and so stop every member with no check of the quorum.
  install -d /etc/needrestart/conf.d
  echo '$nrconf{override_rc}{qr(^quorate-(etcd|members))} = 0;' >/etc/needrestart/conf.d/quorate.conf
fi
systemctl enable "$unit"
systemctl daemon-reload

# The units of release 0.1.0 left etcd in the agent's control group and with its OOM score, which only root can change.
old_group=/sys/fs/cgroup/system.slice/quorate-agent.service
if [ "$role" = agent ] && [ -d $old_group ]; then
  systemctl start quorate-etcd.service
  restarted=yes
  systemctl stop "$unit"
  cat $old_group/cgroup.procs 2>/dev/null | while read -r pid; do
    echo "$pid" >/sys/fs/cgroup/system.slice/system-quorate.slice/quorate-etcd.service/cgroup.procs &&
      echo -998 >"/proc/$pid/oom_score_adj" || true
  done
fi
restarted=yes
systemctl restart "$unit"

# systemd knows only that it was started, and starts it again whenever it exits.
main_pid() { systemctl show --property MainPID --value "$unit"; }
pid=$(main_pid)
journal() { journalctl --unit "$unit" --lines "$1" --output cat --no-pager || true; }
must_still_run() {
  [ "$pid" = 0 ] || [ "$(main_pid)" != "$pid" ] || return 0
  journal 8 >&2
  fail "the $role has exited: see journalctl -u quorate-$role"
}

ask_bus() (
  export QUORATE_NATS="$nats" QUORATE_CREDENTIALS="$login" QUORATE_DIR="$dir"
  as_service quorate hosts "$@"
)
is_up() {
  case $role in
    agent) as_service quorate agent status --dir "$dir" --json | grep '"running": true' ;;
    server) [ -z "$own_bus" ] || ask_bus ;;
  esac
}
# A slow start is no failure, so there is no deadline.
began=$(date +%s) next=30
until sleep 1 && is_up >/dev/null 2>&1; do
  must_still_run
  waited=$(($(date +%s) - began))
  [ "$waited" -ge "$next" ] || continue
  next=$((waited + 30))
  echo "The $role is still starting after $waited s. Its journal ends with: $(journal 1)" >&2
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
