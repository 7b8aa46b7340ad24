import { readdir, stat, utimes } from 'node:fs/promises';
import { join } from 'node:path';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import {
  findHostSetup,
  findOrigin,
  INHERITED_FILES,
  TLS_FILE_FLAGS,
  type TlsFileFlag,
} from '../../../shared/contracts/import.ts';
import { makeFolder, replaceFiles } from '../../../shared/runtime/files.ts';
import { KeyedMutex } from '../../../shared/runtime/keyed-mutex.ts';
import { ifReadable, textIfReadable } from '../host/mounts/paths.ts';
import type { agentPaths } from '../host/options.ts';
import { type CertificateAndKey, type InheritedPems, isMatchingPair } from './inherited-tls.ts';
import { findOnPort, type OldEtcd, type OldEtcds } from './old-etcd.ts';

/** A certificate is copied only together with its key. */
const GROUPS: TlsFileFlag[][] = [
  ['cert-file', 'key-file'],
  ['peer-cert-file', 'peer-key-file'],
  ['trusted-ca-file'],
  ['peer-trusted-ca-file'],
];
/** How often the agent looks whether root has read the files of an observed member again. */
const ASK_EVERY_MS = 60_000;

type Source = { pem: string; modifiedMs: number };
type Sources = Partial<Record<TlsFileFlag, Source>>;

async function readSource(path: string | undefined): Promise<Source | undefined> {
  if (path === undefined) return undefined;
  // In this order, a file that changes in between is never taken for newer than its text.
  const file = await ifReadable(stat(path));
  const pem = await textIfReadable(path);
  return pem === undefined || !file ? undefined : { pem, modifiedMs: file.mtimeMs };
}

async function readSources(findPath: (flag: TlsFileFlag) => string | undefined): Promise<Sources> {
  return Object.fromEntries(
    await Promise.all(TLS_FILE_FLAGS.map(async (flag) => [flag, await readSource(findPath(flag))])),
  );
}

export const toPems = (sources: Sources): InheritedPems =>
  Object.fromEntries(
    Object.entries(sources).flatMap(([flag, source]) => (source ? [[flag, source.pem]] : [])),
  );

/** Reads the client certificate that an operator has put in the agent's folder, if there is one. */
export async function readImportClient({
  importClient,
}: ReturnType<typeof agentPaths>): Promise<CertificateAndKey | undefined> {
  const [cert, key] = await Promise.all([
    textIfReadable(importClient.cert),
    textIfReadable(importClient.key),
  ]);
  return cert && key ? { cert, key } : undefined;
}

/** Lists the folders in which this host has a certificate of an imported cluster. */
export async function listInheritedFolders(dir: string): Promise<string[] | undefined> {
  const names = ((await ifReadable(readdir(join(dir, 'tls')))) ?? []).filter((name) =>
    name.includes('.inherited-'),
  );
  const contents = await Promise.all(names.map((name) => ifReadable(readdir(join(dir, 'tls', name)))));
  const filled = names.filter((_, index) => contents[index]?.some((file) => file.endsWith('.key')));
  return filled.length > 0 ? filled : undefined;
}

/**
 * Keeps copies of the TLS files that imported members had, since the originals may be root's or a container's. A copy
 * follows its original for as long as the agent can read that, so whatever renewed the files before goes on working.
 */
export class InheritedFiles {
  readonly #paths: ReturnType<typeof agentPaths>;
  readonly #oldEtcds: OldEtcds | undefined;
  readonly #askedAt = new Map<string, number>();
  readonly #mutex = new KeyedMutex();

  constructor(paths: ReturnType<typeof agentPaths>, oldEtcds?: OldEtcds) {
    this.#paths = paths;
    this.#oldEtcds = oldEtcds;
  }

  /** Returns the copies, once they are up to date. `old` is the member's old etcd, if it has just been read. */
  read(assignment: Assignment, old?: OldEtcd): Promise<InheritedPems> {
    const { cluster, host, spec } = assignment;
    if (!spec.imported) return Promise.resolve({});
    const folder = this.#paths.inheritedTls(cluster, spec.imported);
    return this.#mutex.run(folder, async () => {
      const copies = await readSources((flag) => join(folder, INHERITED_FILES[flag]));
      const readable = await readSources((flag) => findHostSetup(spec, host)?.tlsFiles[flag]);
      const shown = (old ?? (await this.#askOldEtcd(assignment, copies, readable)))?.tlsFiles;
      for (const flags of GROUPS) {
        const [first, second] = flags.map((flag) => readable[flag] ?? shown?.[flag]);
        const copy = copies[flags[0] ?? 'cert-file'];
        const isSame = flags.every((flag, index) => copies[flag]?.pem === [first, second][index]?.pem);
        if (!first || isSame) continue;
        // A copy gets the time of its original, so only one that an operator has replaced is newer.
        const modifiedAt = new Date(Math.floor(Math.max(first.modifiedMs, second?.modifiedMs ?? 0)));
        const isCopyNewer = copy && Math.round(copy.modifiedMs) > modifiedAt.getTime();
        if (!old && isCopyNewer && flags.every((flag) => copies[flag])) continue;
        if (flags.length > 1 && !isMatchingPair({ cert: first.pem, key: second?.pem ?? '' })) continue;
        await makeFolder(folder);
        for (const [index, flag] of flags.entries()) copies[flag] = index === 0 ? first : second;
        await replaceFiles(
          folder,
          flags.map((flag) => [INHERITED_FILES[flag], copies[flag]?.pem ?? '']),
        );
        for (const flag of flags) await utimes(join(folder, INHERITED_FILES[flag]), modifiedAt, modifiedAt);
      }
      return toPems(copies);
    });
  }

  async #askOldEtcd(
    assignment: Assignment,
    copies: Sources,
    readable: Sources,
  ): Promise<OldEtcd | undefined> {
    const origin = findOrigin(assignment);
    const unreadable = TLS_FILE_FLAGS.filter((flag) => origin?.tlsFiles[flag] && !readable[flag]);
    const askedAt = this.#askedAt.get(assignment.member) ?? -Infinity;
    const isDue = unreadable.some((flag) => !copies[flag] || performance.now() - askedAt > ASK_EVERY_MS);
    if (!isDue || origin?.taken) return undefined;
    this.#askedAt.set(assignment.member, performance.now());
    const all = (await this.#oldEtcds?.find([], 'read')) ?? [];
    return findOnPort(all, assignment.placement.peerPort);
  }
}
