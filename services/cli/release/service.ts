import type { Installation } from '../../../shared/contracts/handover.ts';
import { escapeControls, shellQuote } from '../../../shared/terminal/print.ts';
import { dropInPath } from '../../agent/import/system/systemd.ts';

export const CONFIG_FILE = 'etcd.yaml';
export const SWITCH_FILE = 'switch.sh';
export const systemdUnitName = (cluster: string): string => `etcd-${cluster}.service`;
/** Returns the folder on a host for a member's program, configuration and keys. */
export const installFolder = (cluster: string): string => `/opt/etcd/${cluster}`;

/** Escapes a text so that it stays on one line and systemd expands nothing in it. */
const escapeForUnit = (text: string): string => escapeControls(text).replaceAll('%', '%%');

const quoteForUnit = (text: string): string => `"${escapeForUnit(text).replace(/["\\]/g, '\\$&')}"`;

const renderEnvironment = (env: Record<string, string>): string =>
  Object.entries(env)
    .map(([name, value]) => `Environment=${quoteForUnit(`${name}=${value}`)}\n`)
    .join('');

export const renderUnit = (
  cluster: string,
  { dataDir, linkedFolders = [], user, env = {} }: Installation,
): string => `[Unit]
Description=etcd member of ${cluster}
Wants=network-online.target
After=network-online.target time-sync.target
RequiresMountsFor=${[dataDir, ...linkedFolders].map(quoteForUnit).join(' ')}
# A member that has lost its data must be removed from the cluster and added again.
AssertPathIsDirectory=${escapeForUnit(dataDir)}/member/wal
StartLimitIntervalSec=0

[Service]
# With Type=notify the boot would not finish until there is a quorum, since only then does etcd say that it is ready.
Type=exec
User=${escapeForUnit(user)}
${renderEnvironment(env)}WorkingDirectory=${installFolder(cluster)}
ExecStart=${installFolder(cluster)}/etcd --config-file ${CONFIG_FILE}
Restart=on-failure
RestartSec=2
OOMScoreAdjust=-998
LimitNOFILE=65536
CapabilityBoundingSet=
LockPersonality=yes
MemoryDenyWriteExecute=yes
NoNewPrivileges=yes
PrivateDevices=yes
RestrictAddressFamilies=AF_INET AF_INET6 AF_NETLINK AF_UNIX
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
SystemCallArchitectures=native
SystemCallErrorNumber=EPERM
SystemCallFilter=@system-service
UMask=0077

[Install]
WantedBy=multi-user.target
`;

/**
 * Renders the script that installs `files` on a member's host, and replaces the agent's etcd with one that systemd
 * runs.
 */
export const renderSwitchScript = (
  cluster: string,
  { binary, dataDir, user }: Installation,
  files: string[],
): string => `#!/bin/sh
# Moves this host's member of ${cluster} to systemd. Run it as root, on one host at a time. It may be run again.
set -eu
cd "$(dirname "$0")"
data=${shellQuote(dataDir)}
home=${installFolder(cluster)}
# An import from this unit has left this file, which keeps the unit from starting.
blocker=${dropInPath(systemdUnitName(cluster))}

if [ ! -d "$data/member/wal" ]; then
  printf '%s holds no data: is this the right host?\\n' "$data" >&2
  exit 1
fi

install -d -m 755 "$home"
install -m 600 -o ${shellQuote(user)} ${files.join(' ')} "$home"
# etcd may have been upgraded since that import.
if [ ! -e "$home/etcd" ] || [ -e "$blocker" ]; then
  install -m 755 ${shellQuote(binary)} "$home/etcd.draft"
  mv "$home/etcd.draft" "$home/etcd"
fi
install -m 644 ${systemdUnitName(cluster)} /etc/systemd/system
rm -f "$blocker"
systemctl enable ${systemdUnitName(cluster)}

# systemd gives up on a disk that is late, and by itself does not go on when it comes.
uuid=$(findmnt --noheadings --first-only --output UUID --target "$data") || uuid=
if [ -n "$uuid" ] && [ "$uuid" != "$(findmnt --noheadings --first-only --output UUID /)" ]; then
  wants=/etc/systemd/system/$(systemd-escape --path --suffix=device "/dev/disk/by-uuid/$uuid").wants
  mkdir -p "$wants"
  ln -sf /etc/systemd/system/${systemdUnitName(cluster)} "$wants"
fi

# This one start waits until etcd says that it is ready, however long that takes.
waiting=/run/systemd/system/${systemdUnitName(cluster)}.d
mkdir -p "$waiting"
printf '[Service]\\nType=notify\\nTimeoutStartSec=infinity\\n' >"$waiting/switch.conf"
trap 'rm "$waiting/switch.conf"; systemctl daemon-reload' EXIT
systemctl daemon-reload

# Only the etcd that the agent started has the data folder as an argument. If it leads, it hands over as it stops.
started_by_agent() { grep -lszxF "-e--data-dir=$data" /proc/[0-9]*/cmdline | cut -d / -f 3; }
for pid in $(started_by_agent); do kill "$pid"; done
while [ -n "$(started_by_agent)" ]; do sleep 0.1; done

systemctl start ${systemdUnitName(cluster)}
echo 'This member of ${cluster} now runs under systemd.'
`;
