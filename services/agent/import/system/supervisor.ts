// Works out what would start an etcd again if it ended.
import { existsSync } from 'node:fs';
import { basename } from 'node:path';
import { errorMessage, type Reason } from '../../../../shared/contracts/errors.ts';
import type { OldSupervisor } from '../../../../shared/contracts/import.ts';
import { list } from '../../../../shared/runtime/words.ts';
import { textIfReadable } from '../../host/mounts/paths.ts';
import { type ProcessDetails, type ProcessSummary, readAncestors } from './proc.ts';
import { supervisorUnknown } from './reasons.ts';
import { findManifests } from './static-pod.ts';
import { findUnitObstacles, parseCgroup, showUnit } from './systemd.ts';

/** These programs start another and wait for it, and do not start it again. */
const WRAPPER = /^((a|ba|da|k|z)?sh|sudo|su|runuser|setsid|timeout|flock|time|tini|dumb-init|bwrap|unshare)$/;
const OWN_UNIT = /^quorate-(agent|etcd|members)\.service$/;
const OTHER_SUPERVISORS: [program: RegExp, name: string][] = [
  [/^runsv$/, 'runit'],
  [/^s6-supervise$/, 's6'],
  [/^supervise$/, 'daemontools'],
  [/^supervise-daemo/, 'OpenRC'],
  [/^supervisord$/, 'supervisord'],
  [/^(containerd-shim|docker-)/, 'Docker or containerd'],
  [/^conmon$/, 'podman or CRI-O'],
  [/^PM2/, 'PM2'],
  [/^nomad$/, 'Nomad'],
  [/^procd$/, 'procd'],
  [/^k0s$/, 'k0s'],
  [/^etcd-manager$/, 'etcd-manager'],
];

export interface Supervision {
  supervisor: OldSupervisor;
  obstacles: Reason[];
}

const NONE = { kind: 'none' } as const;

/** A script has its own name, and its shell in argv. A login shell's argv begins with a dash, and so does not match. */
const isWrapper = ({ argv }: ProcessSummary): boolean => WRAPPER.test(basename(argv[0] ?? ''));

/** Splits the ancestors into the wrappers next to a process, and the program that started those. */
export function splitAncestors(ancestors: ProcessSummary[]): {
  wrappers: ProcessSummary[];
  starter?: ProcessSummary;
} {
  const starter = ancestors.find((it) => !isWrapper(it));
  return { wrappers: starter ? ancestors.slice(0, ancestors.indexOf(starter)) : ancestors, starter };
}

const runBy = (host: string, name: string): Supervision => ({
  supervisor: NONE,
  obstacles: [
    supervisorUnknown(
      host,
      `is run by ${name}, which Quorate cannot tell to let go`,
      'Run it as a systemd unit of the system, or with no supervisor, on the same data. Change one member at a time.',
    ),
  ],
});

function describePod(host: string, manifest: string, copies: string[]): Supervision {
  // RKE2 writes the manifest again at each start.
  if (manifest.includes('/rancher/rke2/')) return runBy(host, 'RKE2');
  const problem = `is described by ${list([manifest, ...copies])}, and the kubelet reads each of them`;
  return {
    supervisor: { kind: 'static-pod', manifest },
    obstacles:
      copies.length > 0 ? [supervisorUnknown(host, problem, 'Move the copies out of that folder.')] : [],
  };
}

/** Returns undefined unless one of `pids` is the unit's main process. */
async function describeUnit(host: string, unit: string, pids: number[]): Promise<Supervision | undefined> {
  try {
    const properties = await showUnit(unit);
    if (!pids.includes(Number(properties.MainPID))) return undefined;
    return { supervisor: { kind: 'systemd', unit }, obstacles: findUnitObstacles(host, unit, properties) };
  } catch (error) {
    // A container can see the control groups of a host whose systemd has nothing to do with its processes.
    if (!existsSync('/run/systemd/system')) return undefined;
    const problem = `may belong to ${unit}, but ${errorMessage(error)}`;
    return {
      supervisor: NONE,
      obstacles: [supervisorUnknown(host, problem, 'Check that systemctl works there.')],
    };
  }
}

export async function findSupervisor(
  host: string,
  process: ProcessDetails,
  isInContainer: boolean,
): Promise<Supervision> {
  const { wrappers, starter } = splitAncestors(await readAncestors(process));
  const { unit, isUserUnit } = parseCgroup((await textIfReadable(`/proc/${process.pid}/cgroup`)) ?? '') ?? {};
  if (unit && OWN_UNIT.test(unit)) return { supervisor: NONE, obstacles: [] };
  if (unit && isUserUnit && starter?.name === 'systemd') return runBy(host, `the systemd user unit ${unit}`);
  const pids = [process, ...wrappers].map(({ pid }) => pid);
  const ofUnit = unit && !isUserUnit && (await describeUnit(host, unit, pids));
  if (ofUnit) return ofUnit;

  const [manifest, ...copies] = await findManifests(process);
  if (manifest) return describePod(host, manifest, copies);

  // An interpreter has the supervisor's name as its first argument.
  const names = starter ? [starter.name, ...starter.argv.slice(0, 2).map((word) => basename(word))] : [];
  const other = OTHER_SUPERVISORS.find(([program]) => names.some((name) => program.test(name)))?.[1];
  if (other || isInContainer) return runBy(host, other ?? 'a container runtime');
  return { supervisor: NONE, obstacles: [] };
}
