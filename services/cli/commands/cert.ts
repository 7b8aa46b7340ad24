import { resolve } from 'node:path';
import type { Command } from 'commander';
import { HolderName } from '../../../shared/contracts/certificates.ts';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import { escapeControls, print, printJson, printWarnings, table } from '../../../shared/terminal/print.ts';
import { type CaFlags, readCaFiles, withCaOptions } from '../ca-files.ts';
import { ensureCertificateFiles } from '../certificate-files.ts';
import { changeCluster } from '../change.ts';
import {
  allowDowntimeOption,
  type ChangeFlags,
  type ClientFlags,
  changeCommand,
  clientCommand,
  lifetime,
  parsedBy,
  path,
} from '../flags.ts';
import { caLine } from '../output/ca.ts';
import { locateOwn, renewOwnCredentials } from '../own-credentials.ts';
import { whoAmI, withClient } from '../session.ts';

interface IssueFlags extends ClientFlags {
  out: string;
  ttl?: number;
  cn?: boolean;
}

async function issue(cluster: string, name: string, flags: IssueFlags): Promise<void> {
  const request = { name, folder: resolve(flags.out), ttlMs: flags.ttl, cn: flags.cn, transient: false };
  const files = await withClient(flags, async (quorate, signal) => {
    const ensured = await ensureCertificateFiles(
      quorate,
      await quorate.cluster(cluster, { signal }),
      request,
      signal,
    );
    // An app's daily run is also how it follows a rotation of the server's secret. The certificate matters more.
    if ((await locateOwn(flags)).credentials?.role === 'app')
      await renewOwnCredentials(quorate, flags, signal).catch((error) =>
        error instanceof QuorateError ? printWarnings([error.toJSON()]) : Promise.reject(error),
      );
    return ensured;
  });
  if (flags.json) return printJson({ ok: true, ...files });
  const { changed, ca, cert, key, expiresAt, renewsAt } = files;
  print(
    `The certificate of ${name} ${changed ? 'is issued' : 'is not due'}. It expires at ${expiresAt}; from ${renewsAt} on, this command renews it.`,
  );
  const rows = Object.entries({ CA: ca, certificate: cert, key }).map(([label, file]) => [
    `  ${label}`,
    escapeControls(file),
  ]);
  if (changed) print(...table(rows));
}

async function list(cluster: string, flags: ClientFlags): Promise<void> {
  const view = await withClient(flags, (quorate, signal) => quorate.cluster(cluster, { signal }));
  const all = [
    ...view.members.flatMap(({ host, certificateExpiresAt: expiresAt, certificateSerials: serials = [] }) =>
      expiresAt
        ? { kind: 'member', name: host, key: null, expiresAt, serial: serials[0] ?? null, serials }
        : [],
    ),
    ...view.certificates.map(({ transient, name, key, expiresAt, serial }) => ({
      kind: transient ? 'transient' : 'application',
      name,
      key,
      expiresAt,
      serial: serial ?? null,
      serials: serial ? [serial] : [],
    })),
  ];
  if (flags.json) return printJson(all);
  if (all.length === 0)
    return print(`${view.name} has no certificates${view.tls === 'off' ? ': TLS is off' : ' yet'}.`);
  const rows = all.flatMap(({ name, kind, key, expiresAt, serials: [first = '-', ...more] }) => [
    [escapeControls(name), kind, key ?? '-', expiresAt, first],
    ...more.map((serial) => ['', '', '', '', serial]),
  ]);
  print(
    ...table([['NAME', 'KIND', 'KEY', 'EXPIRES', 'SERIAL'], ...rows]),
    ...(view.ca ? [caLine(view.ca)] : []),
  );
}

async function forget(cluster: string, name: string, flags: ClientFlags & { key?: string }): Promise<void> {
  const { changed, seq } = await withClient(flags, (quorate, signal) =>
    quorate.send(cluster, 'cert-forget', { name, key: flags.key, by: whoAmI() }, { signal }),
  );
  if (flags.json) printJson({ ok: true, changed, seq });
  else print(`The certificate of ${name} is no longer tracked. It stays valid until it expires.`);
}

interface RevokeFlags extends ChangeFlags {
  key?: string;
  serial?: string;
  allowDowntime?: boolean;
}

const revoke = (cluster: string, name: string, flags: RevokeFlags): Promise<void> =>
  changeCluster(
    flags,
    cluster,
    'cert-revoke',
    { name, key: flags.key, serial: flags.serial, allowDowntime: flags.allowDowntime },
    {
      doneLine: () => `Every member that can be reached refuses the revoked certificates of ${name}.`,
    },
  );

interface RotateFlags extends ChangeFlags, CaFlags {
  keepCa?: boolean;
  generateCa?: boolean;
  force?: boolean;
  allowDowntime?: boolean;
}

async function rotateCa(cluster: string, flags: RotateFlags): Promise<void> {
  const { keepCa, generateCa, force, allowDowntime } = flags;
  const body = {
    ...(await readCaFiles(flags)),
    keepCa,
    generateCa,
    dropTrustCa: flags.trustCa === false,
    force,
    allowDowntime,
  };
  await changeCluster(flags, cluster, 'cert-rotate-ca', body, {
    doneLine: () => `The CAs of ${cluster} have been replaced.`,
  });
}

export function cert(program: Command): void {
  const parent = program
    .command('cert')
    .description('issue, track and revoke certificates for etcd, and rotate its CAs');
  clientCommand(parent, 'issue <cluster>')
    .argument('<name>', 'the application, which is also the etcd user that it acts as', parsedBy(HolderName))
    .description("write an application's ca.crt, NAME.crt and NAME.key; run again, it renews only when due")
    .requiredOption('--out <folder>', 'where the files go', path)
    .option(
      '--ttl <duration>',
      'how long it lasts (default: as long as the one that is there, else 365d)',
      lifetime,
    )
    .option('--cn', 'give it NAME as its common name (default: as the one that is there, else yes)')
    .option('--no-cn', "give it no common name, which etcd's JSON gateway insists on once auth is on")
    .action(issue);
  clientCommand(parent, 'list <cluster>')
    .description(
      "list the certificates of a cluster's members and applications, with their expiry and serials",
    )
    .action(list);
  clientCommand(parent, 'forget <cluster> <name>')
    .description('stop warning of a certificate that is no longer used; it stays valid until it expires')
    .option('--key <id>', 'only the one with this key, as "cert list" shows it')
    .action(forget);

  changeCommand(parent, 'revoke <cluster>')
    .argument('<name>', 'an application, or the host of a member', parsedBy(HolderName))
    .description('make every member refuse its certificates, and restart the members to end its connections')
    .option('--key <id>', 'only those with this key, as "cert list" shows it')
    .option('--serial <hex>', 'only the one with this serial number, even if Quorate has no record of it')
    .addOption(allowDowntimeOption())
    .action(revoke);

  withCaOptions(changeCommand(parent, 'rotate-ca <cluster>'))
    .description("replace the CAs and the members' keys with no downtime, waiting for applications to renew")
    .option('--no-trust-ca', 'stop accepting the CAs that --trust-ca has added')
    .option('--keep-ca', "keep a CA that you supplied, and replace only the peer CA and the members' keys")
    .option('--generate-ca', 'replace a CA that you supplied with one that Quorate makes')
    .option('--force', 'wait for no application and no absent host')
    .addOption(allowDowntimeOption())
    .action(rotateCa);
}
