import { join, resolve } from 'node:path';
import type { Command } from 'commander';
import { YEAR_MS } from '../../../shared/contracts/certificates.ts';
import { hasCode, UsageError } from '../../../shared/contracts/errors.ts';
import type { ClusterView } from '../../../shared/contracts/views.ts';
import { list } from '../../../shared/runtime/words.ts';
import type { Quorate } from '../../../shared/sdk/client.ts';
import type { CallOptions } from '../../../shared/sdk/options.ts';
import { escapeControls, printToStderr, printWarnings } from '../../../shared/terminal/print.ts';
import { runChange } from '../change.ts';
import { type ChangeFlags, changeCommand, lifetime, path } from '../flags.ts';
import {
  checkLifetime,
  checkWritable,
  readWrittenFiles,
  type Written,
  writeReleaseFolder,
} from '../release/folder.ts';
import { whoAmI } from '../session.ts';

interface Flags extends ChangeFlags {
  out?: string;
  certTtl?: number;
}

/** The default lifetime is long: nothing renews these certificates, and the cluster stops when they expire. */
const TTL_MS = 5 * YEAR_MS;

/** Writes the cluster's files, unless an earlier run has. A dry run only checks that they could be written. */
async function ensureReleaseFolder(
  quorate: Quorate,
  name: string,
  { out, certTtl, dryRun }: Flags & { out: string },
  options: CallOptions,
): Promise<Written | undefined> {
  // A cluster that an earlier run released has no view. Any other refusal recurs when the command is sent.
  const view: ClusterView | undefined = await quorate
    .cluster(name, options)
    .catch((error) =>
      hasCode(error, 'unreachable') || options.signal?.aborted ? Promise.reject(error) : undefined,
    );
  const earlier = await readWrittenFiles(out, view ?? { name });
  if (earlier) {
    checkLifetime(out, earlier, certTtl);
    return earlier;
  }
  await checkWritable(out);
  const certTtlMs = certTtl ?? TTL_MS;

  async function exportFiles(dryRun: boolean) {
    const { handover, seq } = await quorate.send(name, 'export', { dryRun, by: whoAmI() }, options);
    if (!handover) throw new TypeError('export was answered with no handover');
    const exported = await quorate.cluster(name, options);
    // This loads the X.509 library, which most commands never need.
    const { releaseFiles } = await import('../release/files.ts');
    return { ...(await releaseFiles(exported, handover, new Date(), certTtlMs)), exportSeq: seq, exported };
  }
  // The dry run comes first, so that a refusal leaves no folder. Keys leave the server only once the folder has proved
  // writable.
  const { warnings, exported } = await exportFiles(true);
  printWarnings(warnings);
  if (dryRun) {
    const hosts = list(exported.members.map(({ host }) => host));
    printToStderr(`The files of ${hosts} would first be written to ${escapeControls(out)}.`);
    return undefined;
  }
  const written = await writeReleaseFolder(out, exported, async () => {
    const { files, expiresAt, exportSeq } = await exportFiles(false);
    return { files, expiresAt, exportSeq, certTtlMs };
  });
  printToStderr(`Wrote ${written.files.length} files to ${escapeControls(out)}.`);
  return written;
}

/** Quorate holds nothing of a cluster that it only observes, so there are no files to write. */
const stopObserving = (name: string, flags: Flags): Promise<void> =>
  runChange(flags, {
    outcome: `Quorate no longer observes ${name}. Its snapshots are kept.`,
    async send(quorate, common, options) {
      const { imported } = await quorate.cluster(name, options);
      if (!imported || imported.phase === 'finished')
        throw new UsageError("required option '--out <folder>' not specified");
      return quorate.send(name, 'release', common, options);
    },
  });

export const release = (program: Command) =>
  changeCommand(program, 'release <cluster>')
    .description(
      'write all that it takes to run a cluster without Quorate, then stop managing it; etcd runs on',
    )
    .option(
      '--out <folder>',
      'a new or empty folder for configuration, systemd units, keys and CAs; not for an observed cluster',
      path,
    )
    .option('--cert-ttl <duration>', 'how long the certificates there last (default: 1825d)', lifetime)
    .action((cluster: string, flags: Flags) => {
      if (flags.out === undefined) return stopObserving(cluster.toLowerCase(), flags);
      const [name, out] = [cluster.toLowerCase(), resolve(flags.out)];
      let written: Written | undefined;
      return runChange(flags, {
        outcome: `${name} is released. Nothing restarts its members until you move them to systemd: see ${escapeControls(join(out, 'README.md'))}`,
        details: () => ({ out, files: written?.files, expiresAt: written?.expiresAt }),
        async send(quorate, common, options) {
          written = await ensureReleaseFolder(quorate, name, { ...flags, out }, options);
          return quorate.send(name, 'release', { ...common, exportSeq: written?.exportSeq }, options);
        },
      });
    });
