import { z } from 'zod';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { V2_DATA_HINT } from '../../../shared/operations/upgrade/execute.ts';
import type { ReasonCode } from '../../../shared/reasons/catalogue/index.ts';
import type { Exit } from '../ports.ts';

const LINE_CHARS = 400;

const ZapLine = z.object({
  level: z.string(),
  msg: z.string(),
  error: z.string().optional(),
  panic: z.string().optional(),
});

interface Cause {
  code: ReasonCode;
  hint: string;
}
type Causes = (Cause & { pattern: RegExp })[];

const RESTARTED = 'Its agent starts it again, with backoff.';

/** What a rebuild would not cure. These come first, since etcd wraps them in the words that it has for damage. */
const OUTSIDE_CAUSES: Causes = [
  {
    pattern:
      /flag provided but not defined|invalid (boolean )?value|(failed to verify|error verifying) flags|(unknown|unrecognized) level|error parsing CompactionRetention|invalid auth options|unexpected TLS cipher/,
    code: 'setting-rejected',
    hint: 'This etcd does not accept one of the --set settings. A rollout goes back to the old ones by itself. Otherwise drop it with "quorate restart --unset".',
  },
  {
    pattern: /invalid downgrade|version "3\.\d+\.\d+" is not supported/,
    code: 'data-too-new',
    hint: 'Its data is whole, and belongs to a newer minor version. Start it on that one, and go back with "quorate downgrade".',
  },
  {
    pattern: /unmarshal should never fail \(proto:/,
    code: 'old-log-entries',
    hint: 'etcd 3.7.0 to 3.7.3 cannot read what 3.5 has logged, and the data is whole. Use a later 3.7, or run the member on 3.6 and repeat the upgrade, which clears those entries first.',
  },
  {
    pattern: /disallowed custom content in v2store|illegal v2store content|disallowed v2 WAL/,
    code: 'v2-data',
    hint: V2_DATA_HINT,
  },
  {
    pattern: /found data inconsistency with peers/,
    code: 'start-check-failed',
    hint: "etcd's own check found that its data differs from a peer's, and either may be the wrong one. Quorate rebuilds it if a majority of the voters agrees without it.",
  },
  {
    pattern: /address already in use/,
    code: 'port-busy',
    hint: 'Stop whatever holds the port. The member starts by itself once it is free.',
  },
  {
    pattern: /bind: permission denied/,
    code: 'port-forbidden',
    hint: 'Ports below 1024 need privileges.',
  },
  {
    pattern: /no space left on device|disk quota exceeded/,
    code: 'disk-full',
    hint: 'Make room on that disk. The member starts by itself once there is some.',
  },
  {
    pattern: /permission denied|read-only file system|operation not permitted/,
    code: 'folder-unwritable',
    hint: "Let the agent's user write there. The member starts by itself once it can.",
  },
  {
    pattern: /input\/output error|structure needs cleaning/,
    code: 'disk-error',
    hint: 'The disk or its file system is failing: look at the kernel log. Repair it, or replace the host.',
  },
  {
    pattern: /too many open files|cannot allocate memory|out of memory/,
    code: 'etcd-exited',
    hint: `${RESTARTED} Give it more memory, or a higher limit on open files.`,
  },
];

const DAMAGED: Cause = {
  code: 'data-damaged',
  hint: 'Quorate rebuilds it under a new id once the others hold a quorum, and sets the damaged data aside.',
};

/** These start an automatic rebuild, so only a line that etcd itself marks as fatal is held against them. */
const DATA_CAUSES: Causes = [
  {
    pattern: /has already been bootstrapped|tocommit\(\d+\) is out of range/,
    code: 'data-lost',
    hint: 'Its peers remember more than its disk does. Quorate rebuilds it under a new id once the others hold a quorum.',
  },
  // The raft log.
  {
    pattern:
      /crc mismatch|wal: (file not found|snapshot (not found|mismatch)|slice bounds|max entry size|conflicting metadata)|(read|repair) WAL|state\.commit \d+ is out of range|discovery failed: (proto:\s|unexpected block type)/,
    ...DAMAGED,
  },
  // The database.
  {
    pattern:
      /invalid database|checksum error|file size too small|failed to recover v3 backend|database file .* (is missing|does not match with snapshot)|freepages: failed to get all reachable pages/,
    ...DAMAGED,
  },
];

/**
 * A member learns of its removal from a peer, or by applying the change itself. In the second case etcd runs on for a
 * second, and a status request in that time makes it panic before it has said why it exits.
 */
const REMOVED =
  /permanently removed from the cluster|"local-member-id":"(\w+)","removed-remote-peer-id":"\1"/;

/** A call in a Go stack trace, other than those of the panic itself. */
const FRAME = /^(?!runtime\.|panic\()[\w./-]+\.\S+\(.*\)$/;

/** bbolt trusts its file. A damaged page shows as a failed assertion or a bad memory access in bbolt's own code. */
function crashedInDatabase(fromFatalLine: string[]): boolean {
  const origin = fromFatalLine.find((line) => FRAME.test(line));
  return /^(panic: |fatal error: fault)/.test(fromFatalLine[0] ?? '') && /\bbbolt[./]/.test(origin ?? '');
}

function textOf(line: string): { text: string; fatal: boolean } {
  const zap = line.startsWith('{') ? parseBody(ZapLine, line) : undefined;
  if (!zap?.ok)
    return { text: line, fatal: /^(panic:|fatal error:|flag provided|invalid (boolean )?value)/.test(line) };
  // A panic while an entry is applied is logged as a job that failed.
  const { level, msg, panic, error = panic } = zap.value;
  return { text: error ? `${msg}: ${error}` : msg, fatal: level === 'fatal' || level === 'panic' };
}

/** Why etcd exited, from the lines of its last run. */
export function diagnose(host: string, lines: string[], exit: Exit, logPath: string): Reason {
  const said = lines.map(textOf);
  if (!exit.signal && lines.some((line) => REMOVED.test(line))) {
    return {
      code: 'member-removed',
      host,
      message: `etcd on ${host} has exited, because its member was removed from the cluster`,
      hint: 'It is not started again. "quorate status" shows how to bring the host back or let it go.',
    };
  }
  const fatalAt = said.findIndex(({ fatal }) => fatal);
  const last = said[fatalAt] ?? (exit.code ? said.at(-1) : undefined);
  const among = (causes: Causes) => last && causes.find(({ pattern }) => pattern.test(last.text));
  let cause: Cause | undefined = among(OUTSIDE_CAUSES);
  if (last?.fatal)
    cause ??= among(DATA_CAUSES) ?? (crashedInDatabase(lines.slice(fatalAt)) ? DAMAGED : undefined);
  const how = exit.signal
    ? `was killed by ${exit.signal}`
    : exit.code === undefined
      ? 'stopped running'
      : `exited with status ${exit.code}`;
  const suspect =
    exit.signal === 'SIGKILL'
      ? ' If nobody killed it, look for the out-of-memory killer in the kernel log.'
      : '';
  return {
    code: cause?.code ?? 'etcd-exited',
    host,
    message: `etcd on ${host} ${how}${last ? `: ${last.text.slice(0, LINE_CHARS)}` : ''}`,
    hint: `${cause?.hint ?? `${RESTARTED}${suspect}`} Its log is ${logPath}`,
  };
}
