# Installs the archive, the .deb or the npm package, and goes on with that release's setup.sh.
# install.sh runs it as: package.sh FILE ROLE [QUORATE_NAME=VALUE]...
. "${0%/*}/common.sh"
file=$1
shift
read_arguments "$@"

# A reader of the link finds either the old target or the new one.
replace_link() {
  mkdir -p "${2%/*}"
  ln -sfn "$1" "$2.new"
  mv -T "$2.new" "$2"
}

refuse_beside_deb() {
  case $(dpkg-query --show --showformat '${db:Status-Status}' quorate 2>/dev/null) in
    '' | not-installed | config-files) ;;
    *) fail 'Quorate is installed from a .deb here: give the new .deb, or first run "dpkg --remove quorate", which stops no etcd' ;;
  esac
}

# Each of the next three leaves the folder of the installed release in $root.
install_archive() {
  mkdir -p $releases
  draft=$(mktemp -d $releases/.unpacking.XXXXXX)
  trap 'rm -rf "$draft"' EXIT
  trap 'exit 130' HUP INT TERM
  tar -xzf "$file" -C "$draft" --strip-components=1 --no-same-owner
  "$draft/bin/quorate" --version >/dev/null ||
    fail "the Node in ${file##*/} does not run on this $(uname -m) machine. Nothing was installed."
  root=$releases/quorate-$(cat "$draft/BUILD")
  if [ ! -d "$root" ]; then
    chmod 755 "$draft"
    # After a power cut, a folder with this name must be whole.
    sync --file-system "$draft"
    mv -T "$draft" "$root"
  fi
  rm -rf "$draft"
  replace_link "$root/bin/quorate" /usr/local/bin/quorate
  replace_link "$root/compose/installer/setup.sh" /usr/local/bin/quorate-setup
  for completion in bash-completion/completions/quorate zsh/site-functions/_quorate fish/vendor_completions.d/quorate.fish; do
    replace_link "$root/share/$completion" "/usr/local/share/$completion"
  done
}

install_deb() {
  when_unlocked env QUORATE_INSTALLING_ROLE="$role" dpkg --install "$file"
  root=$(realpath /usr/bin/quorate)
  root=${root%/bin/quorate}
}

install_with_npm() {
  [ -z "$own_node" ] || has node || fail "Node is at $own_node, and systemd looks only in $PATH: install it there"
  if ! has npm && has apt-get; then apt_install nodejs npm; fi
  if ! has npm || ! node -e 'process.exit(process.features.require_module ? 0 : 1)'; then
    fail "install Node 20.19, 22.12 or later, with npm, where systemd looks ($PATH), or use the archive that has its own Node"
  fi
  # npm does not by itself replace the link to an archive.
  case $(readlink /usr/local/bin/quorate) in
    "$releases"/*) npm install --global "$file" --force ;;
    *) npm install --global "$file" ;;
  esac
  root=$(realpath "$(npm root --global)/quorate")
  case $(realpath -m /usr/local/bin/quorate):$(realpath -m /usr/bin/quorate) in
    *"$root"/*) ;;
    *) fail "systemd would not find the quorate that npm has put in $(npm root --global): set npm's prefix to /usr/local" ;;
  esac
  replace_link "$root/compose/installer/setup.sh" /usr/local/bin/quorate-setup
}

case $file in
  *.deb) install_deb ;;
  *)
    refuse_beside_deb
    # npm puts everything under this name.
    case $(tar -tzf "$file" 2>/dev/null | head -n 1) in package/*) install_with_npm ;; *) install_archive ;; esac
    ;;
esac
sh "$root/compose/installer/remove-others.sh"
found=$(command -v quorate)
case $(realpath "$found") in "$root"/*) ;; *) fail "systemd would run $found in place of the new release: remove it" ;; esac
# Older versions of systemd look for a unit's program only when they load the unit.
systemctl daemon-reload

QUORATE_JOIN=$token sh "$root/compose/installer/setup.sh" "$@" || {
  status=$? unit=quorate-$role.service
  # Only an archive keeps its files while it runs. Any other service would fail at the next file that it loads.
  case $(readlink "/proc/$(systemctl show --property MainPID --value "$unit")/exe") in
    '' | "$releases"/* | "$root"/libexec/node) ;;
    *) systemctl try-restart "$unit" ;;
  esac
  exit $status
}
