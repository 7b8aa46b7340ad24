import type { Reason } from '../../../shared/contracts/errors.ts';
import { EXIT_LINES, isDatabaseCrash, MEMBER_REMOVED, parseLogLine } from '../../../shared/etcd/log-lines.ts';
import { V2_DATA_HINT } from '../../../shared/operations/upgrade/execute.ts';
import type { ReasonCode } from '../../../shared/reasons/catalogue/index.ts';
import { READ_ONLY_HINT } from '../../../shared/reasons/hosts.ts';
import { memberRemoved } from '../member-removed.ts';
import type { Exit } from '../ports.ts';

const LINE_CHARS = 400;

interface Cause {
  code: ReasonCode;
  hint: string;
}
type Causes = (Cause & { pattern: RegExp })[];

const RESTARTED = 'Its agent starts it again, with backoff.';

/**
 * A rebuild would not cure these causes. They are checked first, because etcd wraps them in its messages about damage.
 */
const OUTSIDE_CAUSES: Causes = [
  {
    pattern: EXIT_LINES.settingRejected,
    code: 'setting-rejected',
    hint: 'This etcd does not accept one of the --set settings. A rollout goes back to the old ones by itself. Otherwise drop it with "quorate restart --unset".',
  },
  {
    pattern: EXIT_LINES.dataTooNew,
    code: 'data-too-new',
    hint: 'Its data is whole, and belongs to a newer minor version. Start it on that one, and go back with "quorate downgrade".',
  },
  {
    pattern: EXIT_LINES.oldLogEntries,
    code: 'old-log-entries',
    hint: 'etcd 3.7.0 to 3.7.3 cannot read what 3.5 has logged, and the data is whole. Use a later 3.7, or run the member on 3.6 and repeat the upgrade, which clears those entries first.',
  },
  {
    pattern: EXIT_LINES.v2Data,
    code: 'v2-data',
    hint: V2_DATA_HINT,
  },
  {
    pattern: EXIT_LINES.startCheckFailed,
    code: 'start-check-failed',
    hint: "etcd's own check found that its data differs from a peer's, and either may be the wrong one. Quorate rebuilds it if a majority of the voters agrees without it.",
  },
  {
    pattern: EXIT_LINES.portBusy,
    code: 'port-busy',
    hint: 'Stop whatever holds the port. The member starts by itself once it is free.',
  },
  {
    pattern: EXIT_LINES.portForbidden,
    code: 'port-forbidden',
    hint: 'Ports below 1024 need privileges.',
  },
  {
    pattern: EXIT_LINES.diskFull,
    code: 'disk-full',
    hint: 'Make room on that disk. The member starts by itself once there is some.',
  },
  {
    pattern: EXIT_LINES.readOnly,
    code: 'folder-unwritable',
    hint: `Its file system has gone read-only. ${READ_ONLY_HINT} The member then starts by itself.`,
  },
  {
    pattern: EXIT_LINES.folderUnwritable,
    code: 'folder-unwritable',
    hint: "Let the agent's user write there. The member starts by itself once it can.",
  },
  {
    pattern: EXIT_LINES.diskError,
    code: 'disk-error',
    hint: 'The disk or its file system is failing: look at the kernel log. Repair it, or replace the host.',
  },
  {
    pattern: EXIT_LINES.outOfResources,
    code: 'etcd-exited',
    hint: `${RESTARTED} Give it more memory, or a higher limit on open files.`,
  },
];

const DAMAGED: Cause = {
  code: 'data-damaged',
  hint: 'Quorate rebuilds it under a new id once the others hold a quorum, and sets the damaged data aside.',
};

/** These causes start an automatic rebuild, so they are matched only against a line that etcd itself marks as fatal. */
const DATA_CAUSES: Causes = [
  {
    pattern: EXIT_LINES.dataLost,
    code: 'data-lost',
    hint: 'Its peers remember more than its disk does. Quorate rebuilds it under a new id once the others hold a quorum.',
  },
  { pattern: EXIT_LINES.raftLogDamaged, ...DAMAGED },
  { pattern: EXIT_LINES.databaseDamaged, ...DAMAGED },
];

/** Explains why etcd exited, from the log lines of its last run. */
export function diagnose(
  host: string,
  lines: string[],
  exit: Exit,
  logPath: string,
  cluster?: string,
): Reason {
  const parsed = lines.map(parseLogLine);
  if (!exit.signal && lines.some((line) => MEMBER_REMOVED.test(line))) return memberRemoved(host);
  const fatalAt = parsed.findIndex(({ isFatal }) => isFatal);
  const last = parsed[fatalAt] ?? (exit.code ? parsed.at(-1) : undefined);
  const findCause = (causes: Causes) => last && causes.find(({ pattern }) => pattern.test(last.text));
  let cause: Cause | undefined = findCause(OUTSIDE_CAUSES);
  if (last?.isFatal)
    cause ??= findCause(DATA_CAUSES) ?? (isDatabaseCrash(lines.slice(fatalAt)) ? DAMAGED : undefined);
  const how = exit.signal
    ? `was killed by ${exit.signal}`
    : exit.code === undefined
      ? 'stopped running'
      : `exited with status ${exit.code}`;
  const memoryHint =
    exit.signal === 'SIGKILL'
      ? ' If nobody killed it, look for the out-of-memory killer in the kernel log.'
      : '';
  const command = cluster ? ` "quorate logs ${cluster} ${host}" shows what it wrote.` : '';
  return {
    code: cause?.code ?? 'etcd-exited',
    host,
    message: `etcd on ${host} ${how}${last ? `: ${last.text.slice(0, LINE_CHARS)}` : ''}`,
    hint: `${cause?.hint ?? `${RESTARTED}${memoryHint}`}${command} Its log is ${logPath}`,
  };
}
