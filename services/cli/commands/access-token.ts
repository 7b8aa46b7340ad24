import { resolve } from 'node:path';
import { type Command, Option } from 'commander';
import type { Grant } from '../../../shared/contracts/access.ts';
import { UsageError } from '../../../shared/contracts/errors.ts';
import { TOKEN_TTL_MS } from '../../../shared/contracts/join.ts';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { Name } from '../../../shared/contracts/names.ts';
import { print, printJson, printToStderr, printWarnings } from '../../../shared/terminal/print.ts';
import {
  type ClientFlags,
  clientCommand,
  clusterPatterns,
  grantLifetime,
  hostPatterns,
  parsedBy,
  path,
  wholeNumber,
} from '../flags.ts';
import { withClient } from '../session.ts';

interface Flags extends ClientFlags {
  ttl?: number;
  uses?: number;
  names?: string[];
  zone?: string;
  spare?: boolean;
  spareFor?: string[];
  server?: boolean;
  dir?: string;
  secretFile?: string;
}

/** Describes a token for a table, as in "used 2 of 3; names etcd-*; zone a". */
export function describeTerms({ join }: Grant): string {
  if (!join) return '-';
  const { used, uses, names, zone, spareFor } = join;
  return [
    uses ? `used ${used} of ${uses}` : `used ${used}`,
    names && `names ${names}`,
    zone && `zone ${zone}`,
    spareFor && `spare for ${spareFor}`,
  ]
    .filter(Boolean)
    .join('; ');
}

async function printHostToken(flags: Flags): Promise<void> {
  if (flags.dir !== undefined)
    throw new UsageError('--dir is for the token of a server', 'Add --server, or leave it out.');
  const { ttl: ttlMs, uses, names, zone, spare, spareFor = spare ? ['*'] : undefined } = flags;
  const made = await withClient(flags, (quorate, signal) =>
    quorate.access.token({ ttlMs, uses, names, zone, spareFor, signal }),
  );
  const { name, expiresAt } = made.grant;
  printWarnings(made.warnings);
  if (flags.json) return printJson({ ...made, name, expiresAt });
  print(made.token);
  printToStderr(
    `Hosts can join with this token until ${expiresAt}. To end it earlier: quorate access revoke ${name}`,
  );
}

async function printServerToken({ dir, secretFile, ttl = TOKEN_TTL_MS.server, json }: Flags): Promise<void> {
  if (dir === undefined)
    throw new UsageError('--server needs the folder of a server on this machine', 'Pass --dir.');
  if (ttl > TOKEN_TTL_MS.serverMax) throw new UsageError("--ttl: a server's token may last at most 24h");
  const { makeServerToken } = await import('../../access/bus/server-join.ts');
  const { token, expiresAt } = await makeServerToken(resolve(dir), ttl, secretFile);
  if (json) return printJson({ ok: true, token, expiresAt });
  print(token);
  printToStderr(`Until ${expiresAt}, anyone with this token can fetch the server's secret.`);
}

export const token = (parent: Command) =>
  clientCommand(parent, 'token')
    .description('print a token with which new hosts, or new servers, get their own credentials')
    .option('--ttl <duration>', 'end it after this long (default: 24h, or 1h for a server)', grantLifetime)
    .option(
      '--uses <count>',
      'let in at most this many hosts (default: any number)',
      wholeNumber(1, LIMITS.hosts),
    )
    .option('--names <names>', 'let in only these hosts, such as a,etcd-*', hostPatterns)
    .option('--zone <name>', 'the zone of each host that names none itself', parsedBy(Name))
    .option('--spare', 'make each host a spare')
    .option(
      '--spare-for <names>',
      'the same, only for these clusters, such as prod,team-a-*',
      clusterPatterns,
    )
    .addOption(
      new Option(
        '--server',
        'make it for a server of a replicated bus, from the folder of one that runs',
      ).conflicts(['uses', 'names', 'zone', 'spare', 'spareFor']),
    )
    .option('--dir <folder>', "with --server, that server's folder", path)
    .option(
      '--secret-file <file>',
      "with --server, that server's secret (default: the one that it last used)",
      path,
    )
    .action((flags: Flags) => (flags.server ? printServerToken(flags) : printHostToken(flags)));
