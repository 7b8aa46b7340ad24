// The interface through which an agent finds, stops and starts an etcd that it did not start.
import * as z from 'zod';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { OldSupervisor } from '../../../shared/contracts/import.ts';
import { Settings } from '../../../shared/contracts/settings.ts';

/** How a running etcd is configured, as read from its process. Every path is the host's, and has no links in it. */
export const OldEtcd = z.object({
  pid: z.int(),
  /** Tells this process from any other that has had its pid. */
  startId: z.string(),
  /** The TCP ports that it listens on. */
  ports: z.array(z.int()),
  supervisor: OldSupervisor,
  /** A file from which the agent's user can copy and run the very program that it runs. */
  program: z.string(),
  /** The flags in effect, by name. Paths in their values are as the process sees them. */
  flags: Settings,
  /** The names of those flags that come from `ETCD_*` variables. etcd ignores such a variable if it lacks the flag. */
  fromVariables: z.array(z.string()),
  /** Describes each part of its configuration that has no effect, such as a flag beside `--config-file`. */
  ignored: z.array(z.string()),
  /** The variables of the Go runtime that Quorate knows as settings. */
  goVariables: Settings,
  /** Whether it sees other paths than the host does. */
  isInContainer: z.boolean(),
  dataDir: z.string(),
  walDir: z.string(),
  /** The files that `TLS_FILE_FLAGS` name, by flag. */
  tlsFiles: z.record(z.string(), z.object({ path: z.string(), pem: z.string(), modifiedMs: z.number() })),
  /** Why it could be observed, but not taken over. */
  obstacles: z.array(z.custom<Reason>()),
});
export type OldEtcd = z.infer<typeof OldEtcd>;

/** Picks the etcd that listens on a port from the results of `OldEtcds.find`. */
export const findOnPort = (results: (OldEtcd | Reason)[], port: number): OldEtcd | undefined =>
  results.filter((it) => 'pid' in it).find(({ ports }) => ports.includes(port));

/** Each method but `find` names an etcd by its peer port. They may be repeated, and may follow a crash at any point. */
export interface OldEtcds {
  /**
   * Reads every etcd that listens on one of the agent's ports, other than on `held`, and changes nothing. A reason stands
   * for a listener that cannot be read. If that takes root, its hint has the command that only reads, or for the purpose
   * `take-over` the one that also waits for this host's turn.
   */
  find(held: number[], purpose: 'read' | 'take-over'): Promise<(OldEtcd | Reason)[]>;
  /** Returns what listens on a port, as any user can see it: an id that is new with each listener, and a pid or else 0. */
  findListener(port: number): Promise<{ id: string; pid: number } | undefined>;
  /** Returns why `stop` and `start` cannot be called now, which is that they wait for the command that root runs. */
  checkControl(port: number): Promise<Reason | undefined>;
  /** Makes the old supervisor let go for good, waits until its etcd has exited, and gives the data to the agent's user. */
  stop(port: number): Promise<void>;
  /** Undoes `stop`, or whatever part of it was done, and so has the old supervisor start etcd. It does not wait for that. */
  start(port: number): Promise<void>;
  /** Says that neither `stop` nor `start` is needed for now, so that the command that root runs can exit. */
  dismiss(port: number, outcome: 'taken' | 'not-taken'): Promise<void>;
}
