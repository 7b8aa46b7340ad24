// Reads a systemd unit, and makes it let go of its etcd.
import { chmod, mkdir, rm, rmdir } from 'node:fs/promises';
import { dirname } from 'node:path';
import { errorMessage, type Reason } from '../../../../shared/contracts/errors.ts';
import { ifExists, replaceFile, syncFolder } from '../../../../shared/runtime/files.ts';
import { ignore } from '../../../../shared/runtime/ignore.ts';
import { runProgram } from '../../../../shared/runtime/run-program.ts';
import { list } from '../../../../shared/runtime/words.ts';
import { ifReadable } from '../../host/mounts/paths.ts';
import { supervisorUnknown } from './reasons.ts';

/** This is longer than the 90 s that systemd gives a unit to stop. */
const SYSTEMCTL_TIMEOUT_MS = 120_000;
const PROPERTIES = ['MainPID', 'BoundBy', 'RequisiteOf', 'Transient', 'DynamicUser'];

type Properties = Partial<Record<string, string>>;

/** Returns the service in the text of /proc/PID/cgroup, and whether it belongs to a user's own systemd. */
export function parseCgroup(text: string): { unit: string; isUserUnit: boolean } | undefined {
  const path = /^\d+:name=systemd:(.*)$/m.exec(text)?.[1] ?? /^0::(.*)$/m.exec(text)?.[1] ?? '';
  const units = path.split('/').filter((name) => /\.(service|scope)$/.test(name));
  const unit = units.at(-1);
  if (!unit?.endsWith('.service') || unit.startsWith('user@')) return undefined;
  return { unit, isUserUnit: units.some((name) => name.startsWith('user@')) };
}

async function systemctl(...args: string[]): Promise<string> {
  const env = { PATH: process.env.PATH ?? '/usr/bin:/bin' };
  const { code, stdout, stderr, startError } = await runProgram('systemctl', args, {
    env,
    timeoutMs: SYSTEMCTL_TIMEOUT_MS,
  });
  if (code === 0) return stdout;
  const cause = startError ? errorMessage(startError) : stderr.trim() || 'it gave no answer';
  throw new Error(`systemctl ${args.join(' ')} failed: ${cause}`);
}

export async function showUnit(unit: string): Promise<Properties> {
  const text = await systemctl('show', `--property=${PROPERTIES.join()}`, '--', unit);
  return Object.fromEntries([...text.matchAll(/^(\w+)=(.*)$/gm)].map(([, key, value]) => [key, value]));
}

/** Requires= and PartOf= are no obstacle: the stop ignores them, and a unit that is skipped does not fail them. */
export function findUnitObstacles(host: string, unit: string, properties: Properties): Reason[] {
  const obstacles: Reason[] = [];
  const add = (problem: string, hint: string) =>
    obstacles.push(supervisorUnknown(host, `runs as ${unit}, ${problem}`, hint));
  for (const [property, setting] of [
    ['BoundBy', 'BindsTo'],
    ['RequisiteOf', 'Requisite'],
  ] as const) {
    const others = properties[property]?.match(/\S+/g);
    if (others)
      add(
        `without which ${list(others)} would not run`,
        `Change ${setting}=${unit} to Wants=${unit} there, and run systemctl daemon-reload.`,
      );
  }
  if (properties.Transient === 'yes')
    add('a transient unit, which could not be started again', 'Give it a unit file, and restart it.');
  if (properties.DynamicUser === 'yes')
    add(
      'whose user exists only while it runs',
      'Replace DynamicUser= with a user of its own, and restart it.',
    );
  return obstacles;
}

export const dropInPath = (unit: string): string => `/etc/systemd/system/${unit}.d/zz-quorate-import.conf`;

/** Unlike a mask, this works for a unit file in /etc, and does not fail the units that require this one. */
const renderDropIn = (
  unit: string,
): string => `# Quorate's agent runs this etcd now, and a second one must not start on its data.
[Unit]
# This is false for as long as this file exists, so every start of the unit is skipped.
ConditionPathExists=!${dropInPath(unit).replaceAll('%', '%%')}

[Service]
# The last stop must not remove the member from its cluster, or count as a failure.
ExecStop=
ExecStopPost=
SuccessExitStatus=SIGKILL SIGTERM
`;

/** Keeps the unit from starting again. Its etcd runs on. */
export async function blockUnit(unit: string): Promise<void> {
  const folder = dirname(dropInPath(unit));
  if (await mkdir(folder, { recursive: true })) await chmod(folder, 0o755);
  await syncFolder(dirname(folder));
  await replaceFile(dropInPath(unit), renderDropIn(unit), { mode: 0o644 });
  await systemctl('daemon-reload');
}

/** Stops the unit, and none of those that depend on it. */
export async function stopUnit(unit: string, endProcess: () => Promise<void>): Promise<void> {
  const stop = (...flags: string[]) =>
    systemctl('stop', '--job-mode=ignore-dependencies', ...flags, '--', unit);
  await stop('--no-block');
  await endProcess();
  await stop();
}

export async function startUnit(unit: string): Promise<void> {
  const folder = dirname(dropInPath(unit));
  await rm(dropInPath(unit), { force: true });
  await ifExists(syncFolder(folder));
  // This fails, as it should, if the folder has other drop-ins.
  await ifReadable(rmdir(folder));
  await systemctl('daemon-reload');
  // Starts that were skipped count towards the unit's limit. This fails only for a unit that is not loaded, and has no count.
  await systemctl('reset-failed', '--', unit).catch(ignore);
  await systemctl('start', '--no-block', '--', unit);
}
