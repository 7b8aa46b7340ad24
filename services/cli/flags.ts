// The value parsers and the options that several commands share.

import { type Command, InvalidArgumentError, Option } from 'commander';
import * as z from 'zod';
import { Address } from '../../shared/contracts/address.ts';
import { TtlMs } from '../../shared/contracts/certificates.ts';
import { parseDuration } from '../../shared/contracts/duration.ts';
import { ClusterPatterns, GrantTtlMs, HostPatterns } from '../../shared/contracts/grant-limits.ts';
import { HttpAddress } from '../../shared/contracts/listen.ts';
import { parseValue } from '../../shared/contracts/parse.ts';
import { caFields } from '../../shared/contracts/pki.ts';

/** Makes a parser for a flag or an argument from a schema. */
export const parsedBy =
  <S extends z.ZodType>(schema: S) =>
  (text: string): z.output<S> => {
    const parsed = parseValue(schema, text, '');
    if (parsed.ok) return parsed.value;
    // Commander prints the message as a sentence of its own.
    const why = parsed.error.message.replace(/^: /, '');
    throw new InvalidArgumentError(`${why.charAt(0).toUpperCase()}${why.slice(1)}.`);
  };

export const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

/** Collects values as in `--hosts a,b --hosts c`, ignoring spaces around a comma. */
export const commaList = (value: string, earlier: string[] = []): string[] => [
  ...earlier,
  ...value.split(/\s*,\s*/),
];

/** Refuses an empty path: an unset variable in a script or a unit file would otherwise mean the current folder. */
export function path(text: string): string {
  if (text === '') throw new InvalidArgumentError('It cannot be empty.');
  return text;
}

export const paths = (text: string, earlier?: string[]): string[] => repeated(path(text), earlier);

export const addresses = (text: string, earlier?: string[]): string[] =>
  repeated(parsedBy(Address)(text), earlier);

export function wholeNumber(min: number, max?: number): (text: string) => number {
  return (text) => {
    const number = Number(text);
    if (/^\d+$/.test(text) && number >= min && number <= (max ?? Number.MAX_SAFE_INTEGER)) return number;
    throw new InvalidArgumentError(`Give a whole number from ${min}${max ? ` to ${max}` : ' up'}.`);
  };
}

/** Parses `off` as 0, as a cluster file does. */
export const portOrOff = (text: string): number => (text === 'off' ? 0 : wholeNumber(0, 65_535)(text));

/** Parses a duration into milliseconds. */
function duration(text: string, examples: string): number {
  const parsed = parseDuration(text);
  if (parsed !== undefined) return parsed;
  throw new InvalidArgumentError(`Give a duration with its unit, such as ${examples}.`);
}

const timeout = (text: string): number =>
  (text !== '0' && duration(text, '90s or 10m, or 0 for none')) || Infinity;

/** Parses the interval between snapshots, and `off` as 0. */
export const interval = (text: string): number =>
  text === 'off' || text === '0' ? 0 : duration(text, '30m or 6h, or off');

/** Parses the wait before a replacement, and `off` as 0. A wait of `0s` is refused, since it could mean "at once". */
export function waitOrOff(text: string): number {
  const ms = interval(text);
  if (ms > 0 || text === 'off') return ms;
  throw new InvalidArgumentError('Give 10s or more, or off.');
}

const lifetimeOf =
  (schema: z.ZodType<number, number>, examples: string) =>
  (text: string): number =>
    parsedBy(z.coerce.number().pipe(schema))(String(duration(text, examples)));

/** Parses the lifetime of a certificate. */
export const lifetime = lifetimeOf(TtlMs, '12h or 90d');
export const grantLifetime = lifetimeOf(GrantTtlMs, '8h or 90d');
export const caLifetime = lifetimeOf(caFields.caTtlMs.unwrap(), '365d or 3650d');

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
    .argParser(timeout)
    .default(timeout('10m'), '10m');

export const allowDowntimeOption = () =>
  new Option('--allow-downtime', 'go on even if the cluster cannot take writes while a member is away');

export const awaitHostsOption = () =>
  new Option('--await-hosts', 'accept hosts whose agents have not registered yet');

export const metricsPortOption = () =>
  new Option(
    '--metrics-port <port|off>',
    "serve etcd's /metrics and /health there, over plain HTTP",
  ).argParser(portOrOff);

export const natsBinOption = () =>
  new Option(
    '--nats-bin <file>',
    'the nats-server program to run (default: the one on PATH, else one is fetched)',
  ).argParser(path);

export const acceptRewindOption = () =>
  new Option(
    '--accept-rewind',
    "go on even if a host's tools cannot raise the revision, so that it goes back",
  );

/** The help headings for flags that many commands share. They follow a command's own flags. */
export const SHARED_GROUPS = { change: 'Options of every change:', client: 'Bus and output:' };

/** Adds a command that talks to the control plane. */
export const clientCommand = (parent: Command, usage: string): Command =>
  parent
    .command(usage)
    .optionsGroup(SHARED_GROUPS.client)
    .addOption(natsOption())
    .addOption(credentialsOption())
    .option('--json', 'print the result as JSON')
    .optionsGroup('Options:');

/** Adds a command that changes something and waits for the change. */
export const changeCommand = (parent: Command, usage: string): Command =>
  clientCommand(parent, usage)
    .optionsGroup(SHARED_GROUPS.change)
    .option('--dry-run', 'list the steps that would follow, and change nothing')
    .option('--no-wait', 'return as soon as the command is recorded')
    .addOption(timeoutOption())
    .option('--id <key>', 'idempotency key: a repeat of the command under this key changes nothing')
    .optionsGroup('Options:');

/** Adds the flags of a command that runs a projector. */
export const withHttpOptions = (command: Command): Command =>
  command
    .option(
      '--http <address|off>',
      'where to serve the dashboard, the HTTP API and metrics (default: 127.0.0.1:8379, or a free port if that is busy)',
      parsedBy(HttpAddress),
    )
    .option(
      '--http-token-file <file>',
      'holds the token that HTTP readers must show; any address but loopback needs one (default: the token in QUORATE_HTTP_TOKEN)',
      path,
    );

/** Makes a parser of names and patterns, from a flag that may be repeated. */
const patternsOf =
  (schema: typeof ClusterPatterns) =>
  (text: string, earlier?: string[]): string[] =>
    parsedBy(
      z
        .string()
        .transform((all) => commaList(all).filter(Boolean))
        .pipe(schema),
    )([...(earlier ?? []), text].join());

export const clusterPatterns = patternsOf(ClusterPatterns);
export const hostPatterns = patternsOf(HostPatterns);

export const joinOption = (description: string) =>
  new Option('--join <token>', description).env('QUORATE_JOIN');
