// These are the lines of etcd's log that Quorate relies on. Check them against each new release of etcd.

import * as z from 'zod';
import { parseBody } from '../contracts/parse.ts';
import { minorVersion } from './version.ts';

const ZapLine = z.object({
  level: z.string(),
  msg: z.string(),
  error: z.string().optional(),
  panic: z.string().optional(),
});

/** Reads one line, which is JSON from etcd's logger, or plain text from Go's runtime or its flag parser. */
export function parseLogLine(line: string): { text: string; isFatal: boolean } {
  const zap = line.startsWith('{') ? parseBody(ZapLine, line) : undefined;
  if (!zap?.ok)
    return {
      // On a full disk, a line of JSON can end anywhere.
      text: (line.startsWith('{') && /"msg":"([^"]+)/.exec(line)?.[1]) || line,
      isFatal: /^(panic:|fatal error:|flag provided|invalid (boolean )?value)/.test(line),
    };
  // etcd logs a panic in the applying of an entry as a failed job, with the text in the field `panic`.
  const { level, msg, panic, error = panic } = zap.value;
  return { text: error ? `${msg}: ${error}` : msg, isFatal: level === 'fatal' || level === 'panic' };
}

/** Each pattern matches the text of the line with which etcd exits for that cause. */
export const EXIT_LINES = {
  settingRejected:
    /flag provided but not defined|invalid (boolean )?value|(failed to verify|error verifying) flags|(unknown|unrecognized) level|error parsing CompactionRetention|invalid auth options|unexpected TLS cipher/,
  dataTooNew: /invalid downgrade|version "3\.\d+\.\d+" is not supported/,
  oldLogEntries: /unmarshal should never fail \(proto:/,
  v2Data: /disallowed custom content in v2store|illegal v2store content|disallowed v2 WAL/,
  startCheckFailed: /found data inconsistency with peers/,
  portBusy: /address already in use/,
  portForbidden: /bind: permission denied/,
  diskFull: /no space left on device|disk quota exceeded|failed to preallocate space/,
  readOnly: /read-only file system/,
  folderUnwritable: /permission denied|operation not permitted/,
  diskError: /input\/output error|structure needs cleaning/,
  outOfResources: /too many open files|cannot allocate memory|out of memory/,
  dataLost: /has already been bootstrapped|tocommit\(\d+\) is out of range/,
  raftLogDamaged:
    /crc mismatch|wal: (file not found|snapshot (not found|mismatch)|slice bounds|max entry size|conflicting metadata)|(read|repair) WAL|state\.commit \d+ is out of range|discovery failed: (proto:\s|unexpected block type)/,
  databaseDamaged:
    /invalid database|checksum error|file size too small|failed to recover v3 backend|database file .* (is missing|does not match with snapshot)|freepages: failed to get all reachable pages/,
};

/**
 * A member learns of its removal from a peer, or by applying the change itself. In the second case etcd runs on for a
 * second, and a status request in that time makes it panic before it has said why it exits.
 */
export const MEMBER_REMOVED =
  /permanently removed from the cluster|"local-member-id":"(\w+)","removed-remote-peer-id":"\1"/;

/** This matches a call in a Go stack trace, other than the calls of the panic itself. */
const STACK_FRAME = /^(?!runtime\.|panic\()[\w./-]+\.\S+\(.*\)$/;

/** bbolt trusts its file, so a damaged page shows as a failed assertion or a bad memory access in bbolt's own code. */
export function isDatabaseCrash(fromFatalLine: string[]): boolean {
  const origin = fromFatalLine.find((line) => STACK_FRAME.test(line));
  return /^(panic: |fatal error: fault)/.test(fromFatalLine[0] ?? '') && /\bbbolt[./]/.test(origin ?? '');
}

/** etcd, etcdctl and etcdutl mark a fatal error like this, in plain text or in either format of their log. */
export const PROGRAM_FAILED =
  /^(Error:|panic:|fatal error:|flag provided but not defined:)|"level":"(fatal|panic)"|\t(fatal|panic)\t/;

/** etcd logs this once it has committed its database. It does not if SIGTERM comes before it handles that signal. */
export const CLOSED = '"closed etcd server"';

/**
 * Returns what etcd logs once it has caught up and handles SIGTERM. 3.4 has no such line. The one that is used for it
 * nearly always comes late enough.
 */
export const getStoppableLine = (version: string): string =>
  minorVersion(version) > 4 ? '"notifying init daemon"' : '"serving client traffic';
