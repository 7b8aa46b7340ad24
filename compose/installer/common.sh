# What both halves of the installer need: package.sh, which installs the program, and setup.sh, which starts a service.
set -eu
umask 022

fail() { printf 'error: %s\n' "$*" >&2; exit 1; }
usage() {
  synopsis='quorate-setup server|agent'
  [ -z "${QUORATE_INSTALLING:-}" ] || synopsis='install.sh server|agent PACKAGE|URL'
  printf 'error: %s\nusage: %s [QUORATE_NAME=VALUE]...\n' "$*" "$synopsis" >&2
  exit 2
}
has() { command -v "$1" >/dev/null; }

# Only what systemd can find counts.
own_node=$(command -v node) || true
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
# Each release of Quorate, etcd and nats-server has a folder of its own here, since an earlier one may be running.
releases=/usr/local/lib/quorate

# A token may come as a variable, which other users cannot read. Only the programs that need it inherit it.
token=${QUORATE_JOIN:-}
unset QUORATE_JOIN

# Takes a role and its settings, and refuses what can be refused before anything is changed.
read_arguments() {
  [ $# -ge 1 ] || usage 'name a role'
  role=$1
  shift
  case $role in server | agent) ;; *) usage "$role is no role" ;; esac
  given_credentials='' given_program='' release=${QUORATE_ETCD_RELEASE:-}
  for setting; do
    case $setting in
      *\'* | *'
'*) usage "${setting%%=*} cannot hold a single quote or a line break" ;;
      QUORATE_?*=*) ;;
      *) usage "$setting is no QUORATE_NAME=VALUE" ;;
    esac
    case $setting in
      QUORATE_CREDENTIALS=*) given_credentials=${setting#*=} ;;
      QUORATE_ETCD_BIN=?* | QUORATE_NATS_BIN=?*) given_program=yes ;;
      QUORATE_ETCD_RELEASE=*) release=${setting#*=} ;;
      QUORATE_JOIN=) usage 'QUORATE_JOIN is empty' ;;
      QUORATE_JOIN=*) token=${setting#*=} ;;
    esac
  done
  token=$(printf %s "$token" | tr -d '[:space:]')
  case $token in *[!A-Za-z0-9_-]*) usage 'QUORATE_JOIN is no token: make one with "quorate access token"' ;; esac
  [ -z "$token" ] || [ -z "$given_credentials" ] || usage 'pass either QUORATE_JOIN or QUORATE_CREDENTIALS'
  [ -z "$given_credentials" ] || [ -f "$given_credentials" ] || usage "there is no file $given_credentials"
  [ "$(id -u)" = 0 ] || fail 'this needs root'
  has systemctl || fail 'this needs systemd'
}

# Runs apt-get or dpkg. On a new machine, unattended upgrades may hold their locks for minutes, and apt itself can wait
# for only one of them.
when_unlocked() {
  # needrestart would restart the services that use an outdated library, and one of them may be an etcd.
  export NEEDRESTART_SUSPEND=1
  told=
  until { complaint=$(LC_ALL=C DEBIAN_FRONTEND=noninteractive "$@" 2>&1 >&3 </dev/null); } 3>&1; do
    case $complaint in *'Could not get lock'* | *'locked by'*) ;; *) fail "$*: $complaint" ;; esac
    [ -n "$told" ] || printf 'Waiting for apt: %s\n' "$complaint" | head -n 1 >&2
    told=yes
    sleep 3
  done
}
updated=
apt_update() { [ -n "$updated" ] || when_unlocked apt-get -y -qq update; updated=yes; }
apt_install() { apt_update; when_unlocked apt-get -y -qq install --no-install-recommends "$@"; }
