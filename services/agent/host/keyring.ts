import { lstat, readFile, readlink, rename, rm, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { createSecureContext, type SecureContext } from 'node:tls';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import type { MemberCertificates } from '../../../shared/contracts/certificates.ts';
import { inspectAll } from '../../../shared/pki/inspect.ts';
import { derivePublicKey, isPrivateKey, type KeyPair, newKeyPair } from '../../../shared/pki/keys.ts';
import { ifExists, makeFolder, replaceFiles } from '../../../shared/runtime/files.ts';
import type { InstalledCertificates, Keyring } from '../ports.ts';
import { readFileStamp } from './file-memo.ts';
import type { agentPaths } from './options.ts';

/**
 * All of a member's certificates share one key, which renewals keep. etcd reads the key and the certificate one after
 * the other, so a new key would fail the connections made in between.
 */
export const TLS_FILES = {
  key: 'member.key',
  peer: 'peer.crt',
  peerCa: 'peer-ca.crt',
  server: 'server.crt',
  admin: 'admin.crt',
  clientCa: 'client-ca.crt',
};
type Texts = Record<keyof typeof TLS_FILES, string>;

/** The TLS credentials that an agent presents to its member's cluster. */
export interface Credentials {
  peer: SecureContext;
  client: SecureContext;
  /** The certificate of the member's own client port, which carries its notices. */
  server: SecureContext;
  serverFiles: Record<'ca' | 'cert' | 'key', string>;
}

/** The path at which etcd reads its certificates. It is a link into `--dir`, which may change while etcd runs. */
export const tlsLinkPath = (dataFolder: string): string => join(dataFolder, 'tls');

function parseTlsFiles(
  texts: Texts,
): { installed: InstalledCertificates; credentials: Credentials } | undefined {
  const { key, peer, peerCa, server, admin, clientCa } = texts;
  const chains: [certificate: string, ca: string][] = [
    [peer, peerCa],
    [server, clientCa],
    [admin, clientCa],
  ];
  const all = inspectAll(chains, key) ?? [];
  // A crash during a renewal leaves a mix of old and new certificates.
  const [oldest] = all.toSorted((a, b) => Date.parse(a.expiresAt) - Date.parse(b.expiresAt));
  if (!oldest) return undefined;
  const validFrom = new Date(Math.max(...all.map((it) => Date.parse(it.validFrom)))).toISOString();
  const serverFiles = { ca: clientCa, cert: server, key };

  return {
    installed: {
      ...oldest,
      validFrom,
      covers: (address) => all.slice(0, 2).every((it) => it.covers(address)),
    },
    credentials: {
      peer: createSecureContext({ ca: peerCa, cert: peer, key }),
      client: createSecureContext({ ca: clientCa, cert: admin, key }),
      server: createSecureContext(serverFiles),
      serverFiles,
    },
  };
}

/** Stores members' keys and certificates as files under the agent's folder. */
export class FileKeyring implements Keyring {
  readonly #paths: ReturnType<typeof agentPaths>;
  /** What each member's files held when they were last read. */
  readonly #read = new Map<string, { stamp: string; installed: InstalledCertificates | undefined }>();
  readonly #credentials = new Map<string, Credentials>();
  /** A new key is written together with its first certificates, so that a start waits for only one round of fsyncs. */
  readonly #unwritten = new Map<string, KeyPair>();

  constructor(paths: ReturnType<typeof agentPaths>) {
    this.#paths = paths;
  }

  /** Returns the last complete set that {@link load} found. It stays in use while lost files are replaced. */
  credentials = (member: string): Credentials | undefined => this.#credentials.get(member);

  async #text(assignment: Assignment, file: string): Promise<string> {
    return (await ifExists(readFile(join(this.#paths.tls(assignment), file), 'utf8'))) ?? '';
  }

  async load(assignment: Assignment): Promise<InstalledCertificates | undefined> {
    const { member } = assignment;
    const folder = this.#paths.tls(assignment);
    // This runs at every heartbeat, and reading a file costs four times as much as a stat.
    const stamps = await Promise.all(
      Object.values(TLS_FILES).map((file) => ifExists(readFileStamp(join(folder, file)))),
    );
    const stamp = stamps.join();
    const known = this.#read.get(member);
    if (known?.stamp === stamp) return known.installed;
    if (stamps.includes(undefined)) return undefined;
    const entries = await Promise.all(
      Object.entries(TLS_FILES).map(async ([use, file]) => [use, await this.#text(assignment, file)]),
    );
    const opened = parseTlsFiles(Object.fromEntries(entries));
    this.#read.set(member, { stamp, installed: opened?.installed });
    if (opened) this.#credentials.set(member, opened.credentials);
    return opened?.installed;
  }

  async publicKey(assignment: Assignment): Promise<string> {
    const { member } = assignment;
    const known = await this.#text(assignment, TLS_FILES.key);
    if (known !== '' && isPrivateKey(known) && !this.#unwritten.has(member)) return derivePublicKey(known);
    const pair = this.#unwritten.get(member) ?? newKeyPair();
    this.#unwritten.set(member, pair);
    return pair.publicKey;
  }

  async install(assignment: Assignment, { peer, server, admin }: MemberCertificates): Promise<void> {
    const folder = this.#paths.tls(assignment);
    const texts: Partial<Texts> = {
      key: this.#unwritten.get(assignment.member)?.privateKey,
      peer: peer.certificate,
      peerCa: peer.ca,
      server: server.certificate,
      admin: admin.certificate,
      clientCa: server.ca,
    };
    await makeFolder(folder);
    await replaceFiles(
      folder,
      Object.entries(texts).flatMap(([use, text]) => (text ? [[TLS_FILES[use as keyof Texts], text]] : [])),
    );
    for (const kept of [this.#read, this.#unwritten]) kept.delete(assignment.member);
  }

  async discard(assignment: Assignment): Promise<void> {
    for (const kept of [this.#read, this.#credentials, this.#unwritten]) kept.delete(assignment.member);
    await rm(this.#paths.tls(assignment), { recursive: true, force: true });
  }

  /** Points the link in a member's data folder at its TLS files. It does nothing if there is no data folder. */
  async link(assignment: Assignment): Promise<void> {
    if (!assignment.spec.pki) return;
    const [path, target] = [tlsLinkPath(this.#paths.data(assignment)), this.#paths.tls(assignment)];
    if ((await readlink(path).catch(() => undefined)) === target) return;
    await rm(`${path}.draft`, { force: true });
    await ifExists(
      symlink(target, `${path}.draft`).then(async () => {
        // Copying the data folder may have turned the link into a folder.
        if ((await ifExists(lstat(path)))?.isDirectory()) await rm(path, { recursive: true });
        await rename(`${path}.draft`, path);
      }),
    );
  }
}
