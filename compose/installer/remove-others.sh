# Removes the copies of Quorate that npm or an archive has installed, except the one that this file belongs to.
set -eu
root=$(realpath "${0%/*}/../..")

for link in /usr/local/bin/quorate /usr/bin/quorate /usr/local/bin/quorate-setup \
  /usr/local/share/bash-completion/completions/quorate /usr/local/share/zsh/site-functions/_quorate \
  /usr/local/share/fish/vendor_completions.d/quorate.fish; do
  [ -L $link ] || continue
  case $(realpath -m $link) in
    "$root"/*) ;;
    */node_modules/quorate/* | "$(realpath -m /usr/local/lib/quorate)"/quorate-*) rm $link ;;
  esac
done

for copy in /usr/local/lib/node_modules/quorate /usr/lib/node_modules/quorate /usr/local/lib/quorate/quorate-*; do
  [ -e "$copy" ] || continue
  folder=$(realpath "$copy")
  [ "$folder" != "$root" ] || continue
  # A release from an archive stays for as long as a process runs its Node. A later run removes it.
  readlink /proc/[0-9]*/exe 2>/dev/null | grep -qxF "$folder/libexec/node" || rm -r "$copy"
done
