import { resolve } from 'node:path';
import type { Command } from 'commander';
import { HolderName } from '../../../shared/contracts/certificates.ts';
import { escapeControls, print, printJson, table } from '../../../shared/terminal/print.ts';
import { ensureCertificateFiles } from '../certificate-files.ts';
import { type ClientFlags, clientCommand, lifetime, parsedBy, path } from '../flags.ts';
import { whoAmI, withClient } from '../session.ts';

interface IssueFlags extends ClientFlags {
  out: string;
  ttl?: number;
  cn?: boolean;
}

async function issue(cluster: string, name: string, flags: IssueFlags): Promise<void> {
  const request = { name, folder: resolve(flags.out), ttlMs: flags.ttl, cn: flags.cn, transient: false };
  const files = await withClient(flags, async (quorate, signal) =>
    ensureCertificateFiles(quorate, await quorate.cluster(cluster, { signal }), request, signal),
  );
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
    ...view.members.flatMap(({ host, certificateExpiresAt: expiresAt }) =>
      expiresAt ? { kind: 'member', name: host, key: null, expiresAt } : [],
    ),
    ...view.certificates.map(({ transient, name, key, expiresAt }) => ({
      kind: transient ? 'transient' : 'application',
      name,
      key,
      expiresAt,
    })),
  ];
  if (flags.json) return printJson(all);
  if (all.length === 0)
    return print(`${view.name} has no certificates${view.tls === 'off' ? ': TLS is off' : ' yet'}.`);
  const rows = all.map((it) => [escapeControls(it.name), it.kind, it.key ?? '-', it.expiresAt]);
  print(...table([['NAME', 'KIND', 'KEY', 'EXPIRES'], ...rows]));
}

async function forget(cluster: string, name: string, flags: ClientFlags & { key?: string }): Promise<void> {
  const { changed, seq } = await withClient(flags, (quorate, signal) =>
    quorate.send(cluster, 'cert-forget', { name, key: flags.key, by: whoAmI() }, { signal }),
  );
  if (flags.json) printJson({ ok: true, changed, seq });
  else print(`The certificate of ${name} is no longer tracked. It stays valid until it expires.`);
}

export function cert(program: Command): void {
  const parent = program.command('cert').description("issue and track applications' certificates for etcd");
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
    .description("list the certificates of a cluster's members and applications, and when they expire")
    .action(list);
  clientCommand(parent, 'forget <cluster> <name>')
    .description('stop warning of a certificate that is no longer used; it stays valid until it expires')
    .option('--key <id>', 'only the one with this key, as "cert list" shows it')
    .action(forget);
}
