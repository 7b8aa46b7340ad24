// A stand-in for a kubelet and its container runtime. It runs each static pod's command as root, in a root folder of its
// own with the pod's volumes, starts it again when it exits, and ends it when its manifest changes or goes.
import { spawn } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';

const MANIFESTS = '/etc/kubernetes/manifests';

/** The arguments are pairs of a host's path and the container's, then `--` and the command. Every image holds etcd. */
const CONTAINER = `
mkdir -p /run/container && mount -n -t tmpfs layer /run/container && cd /run/container
mkdir usr proc dev etc old image
cp /etc/hosts /etc/nsswitch.conf etc
cp /usr/local/depot/etcd image
for name in usr proc dev; do mount -n --rbind /$name $name; done
for name in bin lib lib64; do ln -s usr/$name $name; done
while [ "$1" != -- ]; do mkdir -p "$1" ".$2"; mount -n --bind "$1" ".$2"; shift 2; done
shift
pivot_root . old && umount -n --lazy /old
exec env -i PATH=/image "$@"`;

function start(manifest) {
  const { containers, volumes } = parse(manifest).spec;
  const [{ command, volumeMounts }] = containers;
  const hostPath = (name) => volumes.find((it) => it.name === name).hostPath.path;
  const binds = volumeMounts.flatMap(({ name, mountPath }) => [hostPath(name), mountPath]);
  return spawn('unshare', ['--mount', 'sh', '-ec', CONTAINER, 'sh', ...binds, '--', ...command], {
    stdio: 'inherit',
  });
}

/** The running containers, by the text of their manifests. */
const running = new Map();

function reconcile() {
  const names = readdirSync(MANIFESTS).filter((name) => !name.startsWith('.'));
  const manifests = names.map((name) => readFileSync(join(MANIFESTS, name), 'utf8'));
  for (const [manifest, container] of running)
    if (!manifests.includes(manifest) && !container.killed) container.kill('SIGTERM');
  for (const manifest of manifests.filter((it) => !running.has(it)))
    running.set(
      manifest,
      start(manifest).on('exit', () => running.delete(manifest)),
    );
}

setInterval(() => {
  try {
    reconcile();
  } catch (error) {
    // A manifest can go between the listing and the reading.
    if (error.code !== 'ENOENT') throw error;
  }
}, 200);
