# Installs the role's units, starts its service, and finds out whether that works.

install_units() {
  for name in $units; do
    case $root in
      /usr/lib/quorate/*)
        # The .deb has the units, and the copies from an earlier installation would hide them.
        rm -f "/etc/systemd/system/$name" /etc/systemd/system-generators/quorate-volumes
        wanted=/etc/systemd/system/multi-user.target.wants/$name
        [ ! -L "$wanted" ] || ln -sf "/usr/lib/systemd/system/$name" "$wanted"
        ;;
      *)
        install -D -m 644 "$root/compose/systemd/$name" "/etc/systemd/system/$name"
        install -D -m 755 "$root/compose/systemd/quorate-volumes" /etc/systemd/system-generators/quorate-volumes
        ;;
    esac
  done
  if [ "$role" = agent ]; then
    # needrestart would restart these after an update of libc, and so stop every member with no check of the quorum.
    install -d /etc/needrestart/conf.d
    echo '$nrconf{override_rc}{qr(^quorate-(etcd|members))} = 0;' >/etc/needrestart/conf.d/quorate.conf
  fi
  for name in $services; do systemctl enable "$name"; done
  systemctl daemon-reload
}

# The units of release 0.1.0 left etcd in the agent's control group and with its OOM score, which only root can change.
move_etcd_from_old_group() {
  old_group=/sys/fs/cgroup/system.slice/quorate-agent.service
  [ -d $old_group ] || return 0
  systemctl start quorate-etcd.service
  systemctl stop "$unit"
  cat $old_group/cgroup.procs 2>/dev/null | while read -r pid; do
    echo "$pid" >/sys/fs/cgroup/system.slice/system-quorate.slice/quorate-etcd.service/cgroup.procs &&
      echo -998 >"/proc/$pid/oom_score_adj" || true
  done
}

# systemd knows only that a service was started, and starts it again whenever it exits.
main_pid() { systemctl show --property MainPID --value "$1"; }
journal() { journalctl --unit "$1" --lines "$2" --output cat --no-pager || true; }

start_service() {
  restarted="$restarted $unit"
  [ "$role" = server ] || move_etcd_from_old_group
  systemctl restart "$unit"
  started=
  for name in $services; do started="$started $name=$(main_pid "$name")"; done
}

must_still_run() {
  for service in $started; do
    name=${service%=*} pid=${service#*=}
    [ "$pid" = 0 ] || [ "$(main_pid "$name")" != "$pid" ] || continue
    journal "$name" 8 >&2
    exited=yes
    [ "$name" = "$unit" ] || fail 'the NATS node has exited: see journalctl -u quorate-nats'
    fail "the $role has exited: see journalctl -u quorate-$role"
  done
}

ask_bus() (
  export QUORATE_NATS="$nats" QUORATE_CREDENTIALS="$login" QUORATE_DIR="$dir"
  as_service quorate hosts "$@"
)
is_up() {
  case $role in
    agent)
      [ -z "$joining" ] || [ -e "$dir/host.json" ] || return 1
      as_service quorate agent status --dir "$dir" --json | grep '"running": true'
      ;;
    server) [ -z "$own_bus" ] || ask_bus ;;
  esac
}

# A slow start is no failure, so there is no deadline.
await_service() {
  began=$(date +%s) next=30
  until sleep 1 && is_up >/dev/null 2>&1; do
    must_still_run
    waited=$(($(date +%s) - began))
    [ "$waited" -ge "$next" ] || continue
    next=$((waited + 30))
    echo "The $role is still starting after $waited s. Its journal ends with: $(journal "$unit" 1)" >&2
  done
}

# A service outlasts a bus that is away or turns it away, so the installer logs in as the service does.
try_login() {
  answer=$(ask_bus --json 2>/dev/null) || true
  field() { printf '%s\n' "$answer" | sed -n "s/.*\"$1\": *\"\(\([^\"\\]\|\\\\.\)*\)\".*/\1/p" | head -n 1; }
  case $answer in '['*) code=none ;; *) code=$(field code) ;; esac
  case $code in
    # A host may not list the others, and it takes a server to say so.
    none | forbidden) reached=', and its bus lets it in' ;;
    credentials-* | bus-untrusted) fail "$(field message)" ;;
    *)
      if [ -n "$new_node" ]; then
        reached=', and takes commands once all of its nodes are up'
      else
        echo "warning: the control plane did not answer, and the $role goes on trying: $(field message)" >&2
        [ -z "$nodes" ] || echo "For a node that is not installed yet, make a token: quorate access token --server --dir $dir" >&2
      fi
      ;;
  esac
}
