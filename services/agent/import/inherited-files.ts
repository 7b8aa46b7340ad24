import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import {
  findHostSetup,
  findOrigin,
  INHERITED_FILES,
  TLS_FILE_FLAGS,
  type TlsFileFlag,
} from '../../../shared/contracts/import.ts';
import { computeDigest } from '../../../shared/runtime/digest.ts';
import { makeFolder, replaceFile, replaceFiles } from '../../../shared/runtime/files.ts';
import { KeyedMutex } from '../../../shared/runtime/keyed-mutex.ts';
import { ifReadable, textIfReadable } from '../host/mounts/paths.ts';
import type { agentPaths } from '../host/options.ts';
import { type CertificateAndKey, type InheritedPems, isMatchingPair } from './inherited-tls.ts';
import { findOnPort, type OldEtcd, type OldEtcds } from './old-etcd.ts';

/** A certificate is copied only together with its key. */
const GROUPS: [TlsFileFlag, ...TlsFileFlag[]][] = [
  ['cert-file', 'key-file'],
  ['peer-cert-file', 'peer-key-file'],
  ['trusted-ca-file'],
  ['peer-trusted-ca-file'],
];
/** How often the agent looks whether root has read the files of an observed member again. */
const ASK_EVERY_MS = 60_000;

async function readPems(findPath: (flag: TlsFileFlag) => string | undefined): Promise<InheritedPems> {
  const pems: InheritedPems = {};
  for (const flag of TLS_FILE_FLAGS) {
    const path = findPath(flag);
    const pem = path === undefined ? undefined : await textIfReadable(path);
    if (pem !== undefined) pems[flag] = pem;
  }
  return pems;
}

export const toPems = (files: OldEtcd['tlsFiles']): InheritedPems =>
  Object.fromEntries(Object.entries(files).map(([flag, { pem }]) => [flag, pem]));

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
      const copies = await readPems((flag) => join(folder, INHERITED_FILES[flag]));
      const readable = await readPems((flag) => findHostSetup(spec, host)?.tlsFiles[flag]);
      const shown = (old ?? (await this.#askOldEtcd(assignment, copies, readable)))?.tlsFiles;
      const originals = { ...toPems(shown ?? {}), ...readable };
      for (const flags of GROUPS) {
        const [first, second = ''] = flags.map((flag) => originals[flag]);
        if (first === undefined) continue;
        // The digest of what was last copied tells a changed original from a copy that an operator has replaced.
        const digestPath = join(folder, `${INHERITED_FILES[flags[0]]}.digest`);
        const digest = computeDigest([first, second]);
        const isKept = flags.every((flag) => (old ? copies[flag] === originals[flag] : copies[flag]));
        if (isKept && digest === (await textIfReadable(digestPath))) continue;
        if (flags.length > 1 && !isMatchingPair({ cert: first, key: second })) continue;
        await makeFolder(folder);
        await replaceFiles(
          folder,
          flags.map((flag) => [INHERITED_FILES[flag], originals[flag] ?? '']),
        );
        await replaceFile(digestPath, digest);
        for (const flag of flags) copies[flag] = originals[flag];
      }
      return copies;
    });
  }

  async #askOldEtcd(
    assignment: Assignment,
    copies: InheritedPems,
    readable: InheritedPems,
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
