#!/bin/sh
# Runs the installed Quorate as a server or an agent under systemd: quorate-setup server|agent [QUORATE_NAME=VALUE]...
# Run again, it keeps the settings that it is not given, or all of them if the new ones do not work. It stops no etcd.
installer=$(dirname "$(realpath "$0")")
root=${installer%/compose/installer}
. "$installer/common.sh"
read_arguments "$@"
shift
. "$installer/settings.sh"
. "$installer/programs.sh"
. "$installer/nats-node.sh"
. "$installer/service.sh"

unit=quorate-$role.service
services=$unit
settings=/etc/quorate/$role.env
credentials=/etc/quorate/credentials.json
case $role in
  server) user=quorate-server units=$unit files="$settings $node_settings" ;;
  agent)
    user=quorate files="$settings $credentials"
    units="$unit quorate-members.service quorate-etcd.service quorate-volume@.service"
    ;;
esac
home=/var/lib/$user
check_names "$@"

id "$user" >/dev/null 2>&1 || useradd --system --user-group --home-dir "$home" --shell /usr/sbin/nologin "$user"
install -d -o "$user" -g "$user" -m 700 "$home"
install -d /etc/quorate
as_service() { setpriv --reuid "$user" --regid "$user" --init-groups env -C / HOME="$home" "$@"; }
as_service quorate --version >/dev/null ||
  fail "the user $user cannot run $(realpath "$(command -v quorate)"): install it and its Node outside any home folder"

# From here on, a run that fails puts back the files that it found, and the services that ran on them.
earlier=$(mktemp -d /etc/quorate/earlier.XXXXXX)
for file in $files; do [ ! -e "$file" ] || cp -p "$file" "$earlier"; done
restarted='' exited='' joining='' new_node=
undo() {
  if [ -z "$restarted" ] || [ -e "$earlier/$role.env" ]; then
    for file in $files; do
      if [ -e "$earlier/${file##*/}" ]; then mv "$earlier/${file##*/}" "$file"; else rm -f "$file"; fi
    done
    if [ -n "$restarted" ] && echo "$restarted" | xargs -n 1 systemctl restart; then
      echo "The earlier settings and credentials are back, and the $role was restarted on them." >&2
    fi
  elif [ -n "$joining" ] && [ -n "$exited" ] && [ ! -e "$dir/host.json" ]; then
    # systemd would offer a refused token again every few seconds.
    systemctl disable --now "$unit" || true
    rm "$settings"
    echo 'This host has not joined. Its agent is stopped, and the token and the settings were not kept.' >&2
  else
    [ ! -e "$dir/host.json" ] || forget QUORATE_JOIN
    echo "The $role goes on trying. Its settings are in $settings." >&2
  fi
  rm -r "$earlier"
}
trap undo EXIT
trap 'exit 130' HUP INT TERM

keep_settings "$@"
check_environment
nodes=$(value_of QUORATE_NODES)
if [ "$role" = agent ]; then
  keep_login
  joining=$(value_of QUORATE_JOIN)
elif [ -n "$nodes" ]; then
  choose_node
  [ -e $node_settings ] || new_node=yes
  units="quorate-nats.service $unit" services="quorate-nats.service $unit"
elif [ -n "$token$(value_of QUORATE_NODE)" ]; then
  usage 'a server takes QUORATE_JOIN and QUORATE_NODE only with QUORATE_NODES'
fi
check_files
prepare_folders

own_bus=
if [ "$role" = agent ]; then
  provide_program
  provide_etcd_tools
elif [ -n "$nodes" ]; then
  provide_program
  configure_node
elif [ -z "$(value_of QUORATE_NATS)$(value_of QUORATE_CREDENTIALS)" ] ||
  [ -n "$(value_of QUORATE_LISTEN)$(value_of QUORATE_ADVERTISE)" ]; then
  own_bus=yes
  provide_program
fi
nats=$(value_of QUORATE_NATS) login=$(value_of QUORATE_CREDENTIALS)
[ -z "$own_bus" ] || nats='' login=$dir/control-plane.json

install_units
[ -z "$nodes" ] || start_node
start_service
await_service
if [ "$role" = agent ] && [ -e "$dir/host.json" ]; then
  [ -z "$joining" ] || forget QUORATE_JOIN
  login=${login:-$dir/host.json}
fi

reached=
[ -n "$own_bus" ] || try_login
# Some faults end a service only once it has read its folder, or the bus's version.
sleep 3
must_still_run

trap - EXIT
rm -r "$earlier"
sh "$installer/remove-others.sh"
echo "The $role is installed and started$reached. Its settings are in $settings."
[ -z "$new_node" ] || [ -n "$token" ] || print_line_for_others "$@"
