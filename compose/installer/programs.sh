# Provides etcd for an agent, or nats-server for a server. A supported one that is here already stays. Otherwise it takes
# the distribution's if that is supported, and else its makers' release. No program is overwritten, since it may be running.

case $role in
  server) program=nats-server deb=nats-server variable=QUORATE_NATS_BIN ;;
  agent) program=etcd deb=etcd-server variable=QUORATE_ETCD_BIN ;;
esac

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
  mirror=$(value_of QUORATE_DOWNLOAD_MIRROR)
  export QUORATE_DOWNLOAD_MIRROR="${mirror:-${QUORATE_DOWNLOAD_MIRROR:-}}"
  present=$(value_of $variable)
  [ -n "$present" ] || present=$(command -v "$program") || true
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

# Restores need etcdutl, or with etcd 3.4 etcdctl.
provide_etcd_tools() {
  if ! has etcdutl && ! has etcdctl && has apt-get; then apt_install etcd-client; fi
}
