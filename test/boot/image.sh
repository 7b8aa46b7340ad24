#!/bin/sh
# Builds the guests' Debian 13 in an empty folder: root.img, vmlinuz and initrd.img. Usage: image.sh FOLDER MIRROR
set -eu
cd "$1"
mirror=$2

# npm's 400 dependencies are installed here, since that would take an emulated guest half an hour. The installer gets
# npm itself from a repository on the guest's disk. That also has Debian's etcd and nats-server.
mmdebstrap --mode=root --variant=apt --dpkgopt=force-unsafe-io \
  --include=linux-image-cloud-amd64,systemd-sysv,systemd-timesyncd,udev,dbus,e2fsprogs,iproute2,procps \
  --include=openssh-server,cloud-init,curl,ca-certificates,nodejs,npm \
  --customize-hook='chroot "$1" sh -ec "mkdir /srv/apt; cd /srv/apt
    apt-get download -qq npm etcd-server etcd-client nats-server; dpkg --remove npm"' \
  trixie root "$mirror"

(cd root/srv/apt && dpkg-scanpackages . >Packages)
echo 'deb [trusted=yes] file:/srv/apt ./' >root/etc/apt/sources.list

echo guest >root/etc/hostname
echo '127.0.0.1 localhost guest' >root/etc/hosts
: >root/etc/resolv.conf
echo '/dev/vda / ext4 defaults 0 0' >root/etc/fstab
printf '[Match]\nType=ether\n[Network]\nDHCP=ipv4\nLinkLocalAddressing=no\nIPv6AcceptRA=no\n' \
  >root/etc/systemd/network/guest.network
printf 'datasource_list: [NoCloud]\nnetwork: {config: disabled}\nssh_deletekeys: false\nssh_genkeytypes: [ed25519]\n' \
  >root/etc/cloud/cloud.cfg.d/99-guest.cfg
printf 'apt: {preserve_sources_list: true}\nlocale: false\nusers: []\ndisable_root: false\n' >>root/etc/cloud/cloud.cfg.d/99-guest.cfg
mkdir -p root/root/.ssh root/var/lib/cloud/seed/nocloud root/var/log/journal
systemctl --root=root enable systemd-networkd
systemctl --root=root mask apt-daily.timer apt-daily-upgrade.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer

cp root/boot/vmlinuz-* vmlinuz
cp root/boot/initrd.img-* initrd.img
mkfs.ext4 -q -d root root.img 4G
rm -r root
