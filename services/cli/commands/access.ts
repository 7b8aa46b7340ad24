import { stat } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { type Command, Option } from 'commander';
import { type Grant, type Hold, ROLES, type Role } from '../../../shared/contracts/access.ts';
import { errnoCode, errorMessage, QuorateError, UsageError } from '../../../shared/contracts/errors.ts';
import { hasExpired, hasLimits } from '../../../shared/contracts/grant-limits.ts';
import { Name } from '../../../shared/contracts/names.ts';
import { heldForNewer } from '../../../shared/domain/access/newer.ts';
import { describeLimits } from '../../../shared/reasons/rights.ts';
import { ifExists, writeJson } from '../../../shared/runtime/files.ts';
import { ignore } from '../../../shared/runtime/ignore.ts';
import { readCredentials } from '../../../shared/sdk/credentials.ts';
import { escapeControls, print, printJson, printWarnings, table } from '../../../shared/terminal/print.ts';
import {
  addresses,
  type ClientFlags,
  clientCommand,
  clusterPatterns,
  grantLifetime,
  joinOption,
  parsedBy,
  path,
} from '../flags.ts';
import { withClient } from '../session.ts';
import { revoke } from './access-revoke.ts';
import { describeTerms, token } from './access-token.ts';
import { readmit } from './readmit.ts';

interface GrantFlags extends ClientFlags {
  role: Role;
  out: string;
  rotate?: boolean;
  clusters?: string[];
  ttl?: number;
}

/** Throws if the credentials cannot go to this path. It runs before the grant, so that a typo rotates nothing. */
async function checkOutputPath(path: string, name: string): Promise<void> {
  const [folder, file] = await Promise.all([dirname(path), path].map((it) => ifExists(stat(it))));
  if (!folder?.isDirectory()) throw new UsageError(`--out: there is no folder ${dirname(path)}`);
  if (file && !file.isFile())
    throw new UsageError(`--out: ${path} is not a file`, 'Name a file, or "-" for stdout.');
  if (!file?.size) return;
  const held = await readCredentials(path).catch(ignore);
  if (held?.name === name) return;
  throw new QuorateError({
    code: 'file-in-the-way',
    message: `${path} holds ${held?.name ? `the credentials of ${held.name}` : `something other than the credentials of ${name}`}`,
    hint: 'Choose another --out, or move the file away. It was not changed.',
  });
}

async function grant(name: string, flags: GrantFlags): Promise<void> {
  const out = flags.out === '-' ? undefined : resolve(flags.out);
  if (out) await checkOutputPath(out, name);
  const { changed, grant, credentials, warnings } = await withClient(flags, (quorate, signal) =>
    quorate.access.grant(name, flags.role, {
      rotate: flags.rotate,
      clusters: flags.clusters,
      ttlMs: flags.ttl,
      signal,
    }),
  );
  printWarnings(warnings);
  if (!out) return printJson(credentials);
  await writeJson(out, credentials).catch((error) => {
    throw new QuorateError({
      code: 'failed',
      message: `${name} has access, but ${out} cannot be written (${errnoCode(error) ?? errorMessage(error)})`,
      hint: 'Grant again with another --out and without --rotate, which gives the same credentials.',
    });
  });
  if (flags.json) printJson({ ok: true, changed, grant, file: out, warnings });
  else
    print(
      `The credentials of the ${grant.role} ${name} are in ${escapeControls(out)}${changed ? '' : ', from the grant that it already had'}.`,
      ...(hasLimits(grant) ? [`They work only ${describeLimits(grant)}.`] : []),
    );
}

const HOLD_LABELS: Record<Hold, string> = {
  restored: 'held: from the backup',
  seen: 'held: has tried to connect',
  contested: 'held: has two files',
  newer: 'held: from a later Quorate',
};

function grantState(grant: Grant): string {
  const { held, revoked, file, number, join } = grant;
  if (revoked) return held ? HOLD_LABELS[held] : 'revoked';
  if (hasExpired(grant, Date.now())) return 'expired';
  if (join) return join.used === join.uses ? 'used up' : 'granted';
  if (file) return 'readmitted';
  return number > 1 ? 'granted anew' : 'granted';
}

const grantRow = (grant: Grant): string[] => [
  grant.name,
  grant.held === 'newer' ? '?' : grant.role,
  grantState(grant),
  grant.at,
  escapeControls(grant.by),
];

/** The columns for limits and for tokens appear only if some grant has any. */
function grantTable(grants: Grant[]): string[] {
  const limits = (...cells: string[]) => (grants.some(hasLimits) ? cells : []);
  const terms = (cell: string) => (grants.some(({ join }) => join) ? [cell] : []);
  return table([
    ['NAME', 'ROLE', 'STATE', 'SINCE', 'BY', ...limits('CLUSTERS', 'EXPIRES'), ...terms('TOKEN')],
    ...grants.map((it) => [
      ...grantRow(it),
      ...limits(it.clusters?.join() ?? '-', it.expiresAt ?? '-'),
      ...terms(describeTerms(it)),
    ]),
  ]);
}

async function list(flags: ClientFlags): Promise<void> {
  const grants = await withClient(flags, (quorate, signal) => quorate.access.list({ signal }));
  if (flags.json) printJson(grants);
  else print(...grantTable(grants));
  const newer = heldForNewer(grants);
  if (newer) printWarnings([newer]);
}

export function access(program: Command): void {
  const parent = program.command('access').description('grant, revoke and list access to the control plane');
  clientCommand(parent, 'grant')
    .description('write the credentials of a host, a person or an app; granting again writes the same ones')
    .argument(
      '<name>',
      "for a host, its agent's name; for an app, the name on its certificate",
      parsedBy(Name),
    )
    .addOption(new Option('--role <role>', 'what it may do').choices(ROLES).makeOptionMandatory())
    .option(
      '--clusters <names>',
      'confine it to these clusters, such as prod,team-a-* (default: as it is, else all)',
      clusterPatterns,
    )
    .option('--ttl <duration>', 'end it after this long (default: as it is, else never)', grantLifetime)
    .requiredOption('--out <file>', 'where to write them, or - for stdout', path)
    .option('--rotate', 'replace its credentials, and cut off whoever uses the old ones')
    .action(grant);
  token(parent);
  revoke(parent);
  readmit(parent);
  clientCommand(parent, 'list').description('list who has access, and who had').action(list);
  parent
    .command('config')
    .description(
      "print the accounts that give a NATS server of your own the same isolation; run it on the server's machine",
    )
    .requiredOption('--dir <folder>', "the server's folder", path)
    .option('--secret-file <file>', "the server's secret (default: secret in --dir)", path)
    .option('--nats <url>', 'where clients reach that NATS server; needed the first time')
    .option('--ca <file>', 'the CA of its certificate, if that is a private one', path)
    .option(
      '--out <folder>',
      "write all that this machine's node of a replicated bus needs, TLS included",
      path,
    )
    .option(
      '--alias <name>',
      "a further name or address for that node's certificate; may be repeated",
      addresses,
    )
    .addOption(
      joinOption('first fetch the secret from a running server, with the output of "access token --server"'),
    )
    .option('--json', 'print the result as JSON')
    .action(async (flags) => (await import('../../access/bus/outside-bus.ts')).printAccounts(flags));
}
