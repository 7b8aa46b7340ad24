import type { Assignment } from '../../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import { findOrigin } from '../../../../shared/contracts/import.ts';
import { bytes } from '../../../../shared/runtime/words.ts';
import { type Disk, deviceExists, resolveDevicePath, unmountedDisks } from '../mounts/disks.ts';
import { readKnownVolume } from '../mounts/known-volume.ts';
import { findMissingMount, isBind, type MissingMount } from '../mounts/missing.ts';
import { type AgentOptions, agentPaths } from '../options.ts';
import type { Check } from './check.ts';

type MountOptions = Pick<AgentOptions, 'host' | 'dir' | 'etcdDir' | 'requireMount'>;

/** A storage server can have dozens of disks, and a reason has to fit into an event. */
const DISKS_SHOWN = 8;

async function describeSource(source: string): Promise<string> {
  const path = resolveDevicePath(source);
  const exists = path === undefined ? undefined : await deviceExists(path);
  return exists === undefined ? source : `${source}, which ${exists ? 'exists' : 'does not exist'}`;
}

function describeDisks(disks: Disk[]): string {
  if (disks.length === 0) return 'There is no unmounted disk';
  const shown = disks.slice(0, DISKS_SHOWN).map(({ path, bytes: size, serial, stablePath }) => {
    const facts = [bytes(size), serial && `serial ${serial}`, stablePath];
    return `${path} (${facts.filter(Boolean).join(', ')})`;
  });
  const more = disks.length > DISKS_SHOWN ? ` and ${disks.length - DISKS_SHOWN} more` : '';
  return `Unmounted disks: ${shown.join(', ')}${more}`;
}

/** Explains a missing mount. `remembered` is the device that last held the data, if nothing else names a volume. */
async function explainMissingMount(
  options: MountOptions,
  missing: MissingMount,
  remembered?: string,
  remedy = `mount an empty one or delete ${agentPaths(options).volume}`,
): Promise<Reason> {
  const { host } = options;
  const { point, entry } = missing;
  let expectation = '--require-mount asks for it, and neither /etc/fstab nor a mount unit names a device';
  let advice = 'Mount the volume there.';
  if (entry) {
    const what = `${isBind(entry) ? 'a bind mount of ' : ''}${await describeSource(entry.source)}`;
    expectation = `${entry.file} expects ${what}`;
    advice = entry.options.includes('noauto')
      ? `Mount it: ${entry.file} says noauto, so that does not happen at boot.`
      : `Attach and mount the volume. If the disk now has another name, put its /dev/disk/by-id name in ${entry.file}.`;
  } else if (remembered !== undefined) {
    expectation = `members' data was put there on ${await describeSource(remembered)}`;
    advice = `Mount the volume there. If it is gone for good, ${remedy}, and its members are rebuilt.`;
  }
  return {
    code: 'volume-missing',
    host,
    message: `${point} is not mounted on ${host}: ${expectation}. ${describeDisks(await unmountedDisks(missing.volumes))}`,
    hint: `${advice} Until then nothing is written beneath it, and afterwards Quorate goes on by itself. It never formats or mounts.`,
  };
}

const requiredMounts = ({ requireMount }: MountOptions): string[] => (requireMount ? [requireMount] : []);

/** Returns why nothing may be written to the agent's own folder. */
export async function checkAgentVolume(options: MountOptions): Promise<Reason | undefined> {
  const missing = await findMissingMount(options.dir, requiredMounts(options));
  return missing && explainMissingMount(options, missing);
}

/** Returns why nothing may be written under `--etcd-dir`. */
export async function checkDataVolume(options: MountOptions): Promise<Reason | undefined> {
  const required = requiredMounts(options);
  for (const path of [options.etcdDir, ...required]) {
    const missing = await findMissingMount(path, required);
    if (missing) return explainMissingMount(options, missing);
  }
  const known = await readKnownVolume(options);
  const missing = known && (await findMissingMount(options.etcdDir, [known.point]));
  return missing && explainMissingMount(options, missing, known.source);
}

/** Returns why the folders that an imported member's data stays in are out of reach. */
export async function checkOriginVolume(
  options: MountOptions,
  assignment: Assignment | undefined,
): Promise<Reason | undefined> {
  const origin = assignment && findOrigin(assignment);
  for (const path of origin ? [origin.dataDir, origin.walDir] : []) {
    const missing = await findMissingMount(path, origin?.mounts ?? []);
    if (missing)
      return explainMissingMount(
        options,
        missing,
        'the volume that it had at the import',
        'mount an empty one',
      );
  }
  return undefined;
}

export const checkVolume: Check = async ({ options }, assignment) =>
  (await checkDataVolume(options)) ?? checkOriginVolume(options, assignment);
