import { type Command, InvalidArgumentError, Option } from 'commander';
import ms from 'ms';
import { z } from 'zod';
import { TtlMs } from '../../shared/contracts/certificates.ts';
import { parseValue } from '../../shared/contracts/parse.ts';

/** A parser for a flag or an argument, from the schema of its value. */
export const parsedBy =
  <S extends z.ZodType>(schema: S) =>
  (text: string): z.output<S> => {
    const parsed = parseValue(schema, text, '');
    if (parsed.ok) return parsed.value;
    throw new InvalidArgumentError(parsed.error.message.replace(/^: /, ''));
  };

export const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

/** `--hosts a,b --hosts c`. Spaces beside a comma are no part of a name. */
export const commaList = (value: string, earlier: string[] = []): string[] => [
  ...earlier,
  ...value.split(/\s*,\s*/),
];

export function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
  };
}

/** In milliseconds. A bare number is refused, since it could mean seconds or milliseconds. */
const withUnit = (text: string): number | undefined =>
  /^\d.*[a-z]$/i.test(text) ? ms(text as ms.StringValue) : undefined;

function duration(text: string): number {
  if (text === '0') return Infinity;
  const parsed = withUnit(text);
  if (parsed === undefined)
    throw new InvalidArgumentError('Give a duration with its unit, such as 90s or 10m, or 0 for none.');
  return parsed === 0 ? Infinity : parsed;
}

/** Between snapshots, in milliseconds. `off` is 0. */
export function interval(text: string): number {
  const parsed = text === 'off' ? 0 : withUnit(text);
  if (parsed === undefined)
    throw new InvalidArgumentError('Give a duration with its unit, such as 30m or 6h, or off.');
  return Math.round(parsed);
}

/** Of a certificate, in milliseconds. */
export function lifetime(text: string): number {
  const parsed = withUnit(text);
  if (parsed === undefined)
    throw new InvalidArgumentError('Give a duration with its unit, such as 12h or 90d.');
  return parsedBy(z.coerce.number().pipe(TtlMs))(String(Math.round(parsed)));
}

export interface ClientFlags {
  nats?: string;
  credentials?: string;
  json?: boolean;
}

export interface ChangeFlags extends ClientFlags {
  dryRun?: boolean;
  wait: boolean;
  timeout: number;
  id?: string;
}

export const natsOption = (
  description = 'the bus (default: the one in --credentials, else the dev or server on this machine)',
) => new Option('--nats <url>', description).env('QUORATE_NATS');

export const credentialsOption = (
  description = "a credentials file (default: the operator's, of a server on this machine)",
) => new Option('--credentials <file>', description).env('QUORATE_CREDENTIALS');

export const timeoutOption = () =>
  new Option('--timeout <duration>', 'stop waiting after this long, and exit 3; 0 for never')
    .argParser(duration)
    .default(ms('10m'), '10m');

export const allowDowntimeOption = () =>
  new Option('--allow-downtime', 'go on even if the cluster cannot take writes while a member is away');

export const acceptRewindOption = () =>
  new Option(
    '--accept-rewind',
    'go on even if a host’s tools cannot raise the revision, so that it goes back',
  );

/** A command that talks to the control plane. */
export const clientCommand = (parent: Command, usage: string): Command =>
  parent
    .command(usage)
    .addOption(natsOption())
    .addOption(credentialsOption())
    .option('--json', 'print the result as JSON');

/** A command that changes something, and then waits for the change. */
export const changeCommand = (parent: Command, usage: string): Command =>
  clientCommand(parent, usage)
    .option('--dry-run', 'list the steps that would follow, and change nothing')
    .option('--no-wait', 'return as soon as the command is recorded')
    .addOption(timeoutOption())
    .option('--id <key>', 'idempotency key: a repeat of the command under this key changes nothing');
