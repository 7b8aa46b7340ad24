import { afterAll, afterEach, beforeEach } from 'vitest';
import { canRun } from '../../shared/binaries/locate.ts';
import { RELEASES } from '../../shared/binaries/release.ts';
import { etcdRelease } from '../support/etcd-versions.ts';
import { guide, machinesAt } from '../support/guide.ts';
import { DEPOT } from '../support/machine.ts';
import { Network, whyNoNetwork } from '../support/network.ts';
import { Site } from '../support/site.ts';
import { Guest } from './guest.ts';

const TOOLS = [
  'qemu-system-x86_64',
  'mmdebstrap',
  'mkfs.ext4',
  'debugfs',
  'dpkg-scanpackages',
  'socat',
  'ssh',
  'go',
];

/** A line of the guide, for a guest that has the release in /root. Only the namespaces can reach https://files.example. */
export const fromFiles = (name: string, token?: string) =>
  guide(name, token)
    .replace(/^curl .*?\|\s+/, '')
    .replace('sh -s', 'sh install.sh')
    .replace('https://files.example/', '');

/**
 * For a file whose cases share one guest at `address`. One emulated core bears one member, so the guide's other machines
 * are namespaces with a stand-in for systemd. Once a case has failed, those that would build on it are skipped.
 */
export async function setting(address: string, others: Record<string, string> = {}) {
  for (const tool of TOOLS) if (!(await canRun(tool))) throw new Error(`the boot test needs ${tool} on PATH`);
  const obstacle = whyNoNetwork();
  if (obstacle) throw new Error(obstacle);

  const site = await Site.create();
  afterAll(() => site.close());
  const network = await Network.create(site);
  const { etcd } = await etcdRelease(RELEASES.etcd.version);
  const machines = await machinesAt(site, network, others, { [`${DEPOT}/etcd:ro`]: etcd });
  const guest = await Guest.create(site, network, address, Object.values(others));

  let failed = false;
  beforeEach(({ skip }) => skip(failed));
  afterEach(async ({ task }) => {
    if (task.result?.state !== 'fail') return;
    failed = true;
    console.error(await guest.transcript());
  });
  return { site, guest, machines };
}
