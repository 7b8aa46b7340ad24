# Sets up this machine's NATS node of a replicated bus. See "Three servers" in docs/deployment.md.

node_settings=/etc/quorate/nats.env

each_node() { printf '%s\n' "$nodes" | tr , '\n'; }
# Prints the URL of every node, with the scheme $1 and the port $2, on one line with commas.
node_urls() { each_node | sed "/:/s/.*/[&]/; s,.*,$1://&:$2," | paste -sd ,; }

# Prints the nodes that have this machine's host name, or one of its addresses.
own_nodes() {
  host=$(uname -n | tr '[:upper:]' '[:lower:]')
  addresses=" $(hostname -I 2>/dev/null || true) "
  each_node | while read -r candidate; do
    case $addresses in *" $candidate "*) echo "$candidate" && continue ;; esac
    [ "$(printf %s "${candidate%%.*}" | tr '[:upper:]' '[:lower:]')" != "${host%%.*}" ] || echo "$candidate"
  done
}

# Checks QUORATE_NODES, and leaves this machine's name among them in $node.
choose_node() {
  if each_node | grep -qvxE '[A-Za-z0-9._-]+|([0-9A-Fa-f]*:){2,}[0-9A-Fa-f]*'; then
    usage "QUORATE_NODES takes names or addresses with no ports, such as n1,n2,n3, and is $nodes"
  fi
  replicas=$(each_node | wc -l)
  case $replicas:$(each_node | sort | uniq -d) in 3: | 5:) ;; *) usage 'QUORATE_NODES must name three or five different machines' ;; esac
  [ -z "$(value_of QUORATE_LISTEN)$(value_of QUORATE_ADVERTISE)" ] ||
    usage 'QUORATE_LISTEN and QUORATE_ADVERTISE are for a single server, and do not go with QUORATE_NODES'
  # Every installation has written QUORATE_DIR. A file without it holds what the user has prepared, such as a bucket's keys.
  [ -z "$(value_of QUORATE_DIR "$earlier/server.env")" ] || [ -e $node_settings ] ||
    fail 'this machine has a server that is no node of a replicated bus, and its log would not move there: use a new machine'

  # The other nodes know this one's copy of the log by its name.
  named=$(value_of QUORATE_NATS_NAME $node_settings)
  node=$(value_of QUORATE_NODE)
  node=${node:-${named:-$(own_nodes)}}
  [ -z "$named" ] || [ "$node" = "$named" ] || usage "this machine's node is $named, and cannot be renamed"
  case ,$nodes, in
    *,"$node",*) keep QUORATE_NODE "$node" ;;
    *) usage "pass QUORATE_NODE, to say which of $nodes this machine is" ;;
  esac

  secret=$(value_of QUORATE_SECRET_FILE)
  # A second secret would make a node that the others reject.
  [ -n "$token" ] || [ -e "${secret:-$dir/secret}" ] || [ "$node" = "${nodes%%,*}" ] ||
    usage "$node needs QUORATE_JOIN: install ${nodes%%,*} first, and run the line that it prints"
}

configure_node() {
  nats_server=$(value_of QUORATE_NATS_BIN)
  nats_server=$(command -v "${nats_server:-nats-server}") || fail 'this machine has no nats-server'
  version=$(quorate programs check nats-server "$nats_server" --json | sed -n 's/.*"version": *"\([^"]*\)".*/\1/p')
  printf '2.11\n%s\n' "$version" | sort --version-sort --check=quiet ||
    fail "a replicated log needs nats-server 2.11 or later, and $nats_server is ${version:-of an unknown version}"
  must_see QUORATE_NATS_BIN "$nats_server"

  # The unit names this folder, whatever QUORATE_DIR is.
  set -- access config --dir "$dir" --out "$home/node"
  secret=$(value_of QUORATE_SECRET_FILE)
  [ -z "$secret" ] || set -- "$@" --secret-file "$secret"
  if [ -n "$token" ]; then
    (export QUORATE_JOIN="$token" && as_service quorate "$@" >/dev/null) || exit 1
  else
    as_service quorate "$@" --nats "$(node_urls tls 4222)" >/dev/null || exit 1
  fi
  keep QUORATE_CREDENTIALS "$dir/control-plane.json"
  keep QUORATE_REPLICAS "$replicas"

  # nats-server reads its variables as pieces of configuration, hence the inner quotes. Edits to the last three stay.
  (
    settings=$node_settings
    [ -e $settings ] || install -m 600 /dev/null $settings
    keep QUORATE_NATS_BIN "$nats_server"
    keep QUORATE_NATS_NAME "\"$node\""
    keep QUORATE_NATS_ROUTES "[\"$(node_urls nats 6222 | sed 's/,/", "/g')\"]"
    [ -n "$(value_of QUORATE_NATS_STORE)" ] || keep QUORATE_NATS_STORE '"/var/lib/quorate-nats"'
    [ -n "$(value_of QUORATE_NATS_LISTEN)" ] || keep QUORATE_NATS_LISTEN '"0.0.0.0:4222"'
    [ -n "$(value_of QUORATE_NATS_ROUTE_LISTEN)" ] || keep QUORATE_NATS_ROUTE_LISTEN '"0.0.0.0:6222"'
  )
}

# A restart may cost an election, so a node whose settings are the same goes on running.
start_node() {
  if [ "$(sort $node_settings)" = "$(sort "$earlier/nats.env" 2>/dev/null)" ]; then
    systemctl start quorate-nats.service
  else
    restarted="$restarted quorate-nats.service"
    systemctl restart quorate-nats.service
  fi
}

quoted() {
  case $1 in
    *[!A-Za-z0-9_./:,=@+-]*) printf "'%s'" "$(printf %s "$1" | sed "s/'/'\\\\''/g")" ;;
    *) printf %s "$1" ;;
  esac
}

# Takes the settings that this run was given, and prints the line that repeats it on the other machines.
print_line_for_others() {
  join="QUORATE_JOIN=$(as_service quorate access token --server --dir "$dir")"
  package=${QUORATE_INSTALLING:-}
  location=${package%%\?*}
  case $package in
    '') line="$join quorate-setup server" ;;
    https://*) line="curl -fsSL $(quoted "${location%/*}/install.sh") | $join sh -s server $(quoted "$package")" ;;
    *) line="$join sh install.sh server $(quoted "$package")" ;;
  esac
  for setting; do
    case $setting in QUORATE_NODE=* | QUORATE_HTTP=*) ;; *) line="$line $(quoted "$setting")" ;; esac
  done
  printf '\nWithin an hour, run this as root on %s:\n\n%s\n' \
    "$(each_node | grep -vxF "$node" | paste -sd , | sed 's/,/, /g; s/\(.*\),/\1 and/')" "$line"
}
