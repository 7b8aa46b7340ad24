import { z } from 'zod';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import type { Exit } from '../machine.ts';

const LINE_CHARS = 400;

const ZapLine = z.object({ level: z.string(), msg: z.string(), error: z.string().optional() });

/** What etcd's last words mean, first match first. */
const CAUSES: { pattern: RegExp; code: string; hint: string }[] = [
  {
    pattern:
      /flag provided but not defined|invalid (boolean )?value|failed to verify flags|error verifying flags/,
    code: 'setting-rejected',
    hint: 'This etcd does not accept one of the --set settings. Destroy the cluster and form it again without that one.',
  },
  {
    pattern: /address already in use/,
    code: 'port-busy',
    hint: 'Stop whatever holds the port. The member starts by itself once it is free.',
  },
  {
    pattern: /no space left on device/,
    code: 'disk-full',
    hint: 'Make room on that disk. The member starts by itself once there is some.',
  },
  {
    pattern: /has already been bootstrapped|tocommit\(\d+\) is out of range/,
    code: 'data-lost',
    hint: 'Its peers remember more than its disk does. Quorate rebuilds it under a new id once the others hold a quorum.',
  },
  {
    pattern: /crc mismatch|invalid database|checksum error|failed to recover v3 backend/,
    code: 'data-damaged',
    hint: 'Quorate rebuilds it under a new id once the others hold a quorum, and sets the damaged data aside.',
  },
];

function textOf(line: string): { text: string; fatal: boolean } {
  const zap = line.startsWith('{') ? parseBody(ZapLine, line) : undefined;
  if (!zap?.ok)
    return { text: line, fatal: /^(panic:|fatal error:|flag provided|invalid (boolean )?value)/.test(line) };
  const { level, msg, error } = zap.value;
  return { text: error ? `${msg}: ${error}` : msg, fatal: level === 'fatal' || level === 'panic' };
}

/** Why etcd exited, from the lines of its last run. */
export function diagnose(host: string, lines: string[], exit: Exit, logPath: string): Reason {
  const said = lines.map(textOf);
  if (!exit.signal && said.some(({ text }) => text.includes('permanently removed from the cluster'))) {
    return {
      code: 'member-removed',
      host,
      message: `etcd on ${host} has exited, because its member was removed from the cluster`,
      hint: 'It is not started again. "quorate status" shows how to bring the host back or let it go.',
    };
  }
  const last = said.find(({ fatal }) => fatal) ?? (exit.code ? said.at(-1) : undefined);
  const cause = last && CAUSES.find(({ pattern }) => pattern.test(last.text));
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
    hint: `${cause?.hint ?? `Its agent starts it again, with backoff.${suspect}`} Its log is ${logPath}`,
  };
}
