# Keeps the role's settings in /etc/quorate, and readies the files and folders that they name.

# A misspelt variable would be ignored.
check_names() {
  help="$(quorate "$role" --help) QUORATE_LOG_LEVEL) QUORATE_DOWNLOAD_MIRROR) QUORATE_SHA256) QUORATE_JOIN)"
  case $role in
    server) help="$help QUORATE_NODES) QUORATE_NODE)" ;;
    agent) help="$help QUORATE_ETCD_RELEASE)" ;;
  esac
  for setting; do
    case $help in
      *"${setting%%=*})"*) ;;
      *) usage "\"quorate $role --help\" lists no ${setting%%=*}" ;;
    esac
  done
}

# A setting that stands before "sh" would be ignored too. The variables that are left out here also serve the CLI or the installer.
check_environment() {
  for name in $(env | sed -n 's/^\(QUORATE_[A-Z_]*\)=.*/\1/p'); do
    case ${name#QUORATE_} in CREDENTIALS | NATS | LOG_LEVEL | DOWNLOAD_MIRROR | SHA256 | ETCD_RELEASE) continue ;; esac
    case $help in *"$name)"*) ;; *) continue ;; esac
    [ "$(printenv "$name")" = "$(value_of "$name")" ] ||
      usage "$name is set in the environment, where it has no effect: put it at the end of the line, or unset it"
  done
}

# Prints a variable of the role's settings, or of the file $2.
value_of() { sed -n "s/[[:space:]]*\$//; s/^$1=['\"]*\([^'\"]*\).*/\1/p" "${2:-$settings}" 2>/dev/null | tail -n 1; }
forget() { sed -i -e "/^$1=/d" -e "\$a\\" "$settings"; }
keep() {
  case $2 in *\'*) usage "$1 cannot hold a single quote, as $2 does" ;; esac
  forget "$1"
  printf "%s='%s'\n" "$1" "$2" >>"$settings"
}

keep_settings() {
  # It may hold a token, or a URL with a password.
  [ -e "$settings" ] || install -m 600 /dev/null "$settings"
  chmod 600 "$settings"
  for setting; do
    name=${setting%%=*} value=${setting#*=}
    # The service starts in /.
    case $name=$value in
      QUORATE_ETCD_RELEASE=* | QUORATE_SHA256=* | QUORATE_JOIN=*) continue ;;
      QUORATE_ETCD_BIN=?*) value=$(printf %s "$value" | xargs -d , realpath -ms -- | paste -sd ,) ;;
      QUORATE_DIR=?* | QUORATE_ETCD_DIR=?* | QUORATE_REQUIRE_MOUNT=?* | QUORATE_CREDENTIALS=?* | \
        QUORATE_SECRET_FILE=?* | QUORATE_HTTP_TOKEN_FILE=?* | QUORATE_SNAPSHOT_DIR=?* | \
        QUORATE_HTTP_CERT=?* | QUORATE_HTTP_KEY=?* | QUORATE_NATS_BIN=*/* | QUORATE_SNAPSHOT_HOOK=*/*)
        value=$(realpath -ms -- "$value")
        ;;
    esac
    keep "$name" "$value"
  done
  [ -n "$(value_of QUORATE_DIR)" ] || keep QUORATE_DIR "$home"
  dir=$(value_of QUORATE_DIR)
}

# Gives the agent the credentials or the token that the installer was given. A host that has credentials needs no token.
keep_login() {
  if [ -n "$given_credentials" ]; then
    install -g "$user" -m 640 "$given_credentials" "$credentials.new"
    mv "$credentials.new" "$credentials"
    keep QUORATE_CREDENTIALS "$credentials"
  fi
  if [ -n "$(value_of QUORATE_CREDENTIALS)" ] || [ -e "$dir/host.json" ]; then
    forget QUORATE_JOIN
  elif [ -n "$token" ]; then
    keep QUORATE_JOIN "$token"
  fi
}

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

check_files() {
  [ -e "$root/libexec/node" ] || must_see node "$(command -v node)"
  for name in QUORATE_CREDENTIALS QUORATE_SECRET_FILE QUORATE_HTTP_TOKEN_FILE QUORATE_HTTP_CERT QUORATE_HTTP_KEY; do
    file=$(value_of $name)
    [ -n "$file" ] || continue
    must_see $name "$file"
    if [ $name = QUORATE_SECRET_FILE ] && [ ! -e "$file" ]; then
      must_not_be_protected $name "$file"
    else
      as_service test -r "$file" || fail "$name is $file, which the user $user cannot read"
    fi
  done
}

# Prints the volume that a folder is meant to be on, if that is not mounted.
absent_volume_of() {
  { value_of QUORATE_REQUIRE_MOUNT; findmnt --fstab --noheadings --list --output TARGET || true; } 2>/dev/null |
    while read -r point; do
      case $point:$1/ in /*:"$point"/*) mountpoint -q "$point" || echo "$point" ;; esac
    done
}

prepare_folders() {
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
}
