import type { SimHost } from './host.ts';
import type { Process } from './process.ts';

export const hostReason = ({ name }: SimHost, code: string) => ({
  code,
  host: name,
  message: `${name}: ${code}`,
  hint: 'modelled',
});

export const LONGEST_WRITE_MS = 5;

/** Gives a process access to a host's disks. Each access takes a moment, and each write is a `Process.effect`. */
export function createDiskAccess(host: SimHost, process: Process) {
  const { time, dice } = host.network;
  return {
    look: <T>(see: () => T) =>
      process.pending<T>((resolve) => time.after(dice.between(0.1, 1), () => resolve(see()))),
    write: <T>(act: () => T) =>
      process.pending<T>((resolve) =>
        process.after(dice.between(1, LONGEST_WRITE_MS), () => process.effect(() => resolve(act()))),
      ),
    touchVolume: () => host.mounted || host.watchers.map((watcher) => watcher.wroteBeneathMount?.(host)),
  };
}
