import { resolve } from 'node:path';
import type { Command } from 'commander';
import { HolderName } from '../../../shared/contracts/certificates.ts';
import { escapeControls, print, printJson, table } from '../../../shared/terminal/print.ts';
import { ensureCertificateFiles } from '../certificate-files.ts';
import { type ClientFlags, clientCommand, lifetime, parsedBy, path } from '../flags.ts';
import { whoAmI, withClient } from '../session.ts';

const issue = (parent: Command) =>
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
    .action(
      (cluster: string, name: string, flags: ClientFlags & { out: string; ttl?: number; cn?: boolean }) => {
        return withClient(flags, async (quorate, signal) => {
          const request = {
            name,
            folder: resolve(flags.out),
            ttlMs: flags.ttl,
            cn: flags.cn,
            transient: false,
          };
          const files = await ensureCertificateFiles(
            quorate,
            await quorate.cluster(cluster, { signal }),
            request,
            signal,
          );
          if (flags.json) return printJson({ ok: true, ...files });
          const { changed, ca, cert, key, expiresAt, renewsAt } = files;
          print(
            `The certificate of ${name} ${changed ? 'is issued' : 'is not due'}. It expires at ${expiresAt}; from ${renewsAt} on, this command renews it.`,
            ...(changed
              ? table([
                  ['  CA', escapeControls(ca)],
                  ['  certificate', escapeControls(cert)],
                  ['  key', escapeControls(key)],
                ])
              : []),
          );
        });
      },
    );

const list = (parent: Command) =>
  clientCommand(parent, 'list <cluster>')
    .description("list the certificates of a cluster's members and applications, and when they expire")
    .action((cluster: string, flags: ClientFlags) =>
      withClient(flags, async (quorate, signal) => {
        const view = await quorate.cluster(cluster, { signal });
        const all = [
          ...view.members.flatMap(({ host, certificateExpiresAt }) =>
            certificateExpiresAt
              ? { kind: 'member', name: host, key: null, expiresAt: certificateExpiresAt }
              : [],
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
        const rows = all.map(({ kind, name, key, expiresAt }) => [
          escapeControls(name),
          kind,
          key ?? '-',
          expiresAt,
        ]);
        print(...table([['NAME', 'KIND', 'KEY', 'EXPIRES'], ...rows]));
      }),
    );

const forget = (parent: Command) =>
  clientCommand(parent, 'forget <cluster> <name>')
    .description('stop warning of a certificate that is no longer used; it stays valid until it expires')
    .option('--key <id>', 'only the one with this key, as "cert list" shows it')
    .action((cluster: string, name: string, flags: ClientFlags & { key?: string }) =>
      withClient(flags, async (quorate, signal) => {
        const { changed, seq } = await quorate.send(
          cluster,
          'cert-forget',
          { name, key: flags.key, by: whoAmI() },
          { signal },
        );
        if (flags.json) printJson({ ok: true, changed, seq });
        else print(`The certificate of ${name} is no longer tracked. It stays valid until it expires.`);
      }),
    );

export function cert(program: Command): void {
  const parent = program.command('cert').description("issue and track applications' certificates for etcd");
  for (const define of [issue, list, forget]) define(parent);
}
