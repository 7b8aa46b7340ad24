import { lstat, readdir, readFile, readlink, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { SecureContextOptions } from 'node:tls';
import { createSecureContext, type SecureContext } from 'node:tls';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import type { MemberCertificates } from '../../../shared/contracts/certificates.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { TlsRevisions } from '../../../shared/contracts/pki.ts';
import { inspectAll } from '../../../shared/pki/inspect.ts';
import {
  deriveKeyId,
  derivePublicKey,
  isPrivateKey,
  type KeyPair,
  newKeyPair,
} from '../../../shared/pki/keys.ts';
import { ifExists, makeFolder, replaceFiles } from '../../../shared/runtime/files.ts';
import type { InstalledCertificates, Keyring } from '../ports.ts';
import { readFileStamp } from './file-memo.ts';
import type { agentPaths } from './options.ts';

/**
 * All of a member's certificates share one key, which renewals keep. etcd reads the key and the certificate one after
 * the other, so a new key fails the connections made in between. It is therefore replaced while etcd is stopped.
 */
export const TLS_FILES = {
  key: 'member.key',
  peer: 'peer.crt',
  peerCa: 'peer-ca.crt',
  server: 'server.crt',
  admin: 'admin.crt',
  clientCa: 'client-ca.crt',
};
export const REVOCATION_LIST = 'revoked.crl';
/** This is written last, so the other files are at least as new as it says. */
const REVISIONS = 'revisions.json';
const Revisions = TlsRevisions.omit({ started: true });

type Texts = Record<keyof typeof TLS_FILES, string>;

/** The TLS credentials that an agent presents to its member's cluster. */
export interface Credentials {
  peer: SecureContext;
  client: SecureContext;
  /** The certificate of the member's own client port, which carries its notices. */
  server: SecureContext;
  serverFiles: SecureContextOptions;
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
  // A supplied CA may be an intermediate one, whose root is deliberately not trusted.
  const serverFiles = { ca: clientCa, cert: server, key, allowPartialTrustChain: true };

  return {
    installed: {
      ...oldest,
      validFrom,
      covers: (address) => all.slice(0, 2).every((it) => it.covers(address)),
    },
    credentials: {
      peer: createSecureContext({ ca: peerCa, cert: peer, key }),
      client: createSecureContext({ ...serverFiles, cert: admin }),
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
      [REVOCATION_LIST, REVISIONS, ...Object.values(TLS_FILES)].map((file) =>
        ifExists(readFileStamp(join(folder, file))),
      ),
    );
    const stamp = stamps.join();
    const known = this.#read.get(member);
    if (known?.stamp === stamp) return known.installed;
    const [hasList, , ...required] = stamps;
    if (required.includes(undefined)) return undefined;
    const entries = await Promise.all(
      Object.entries(TLS_FILES).map(async ([use, file]) => [use, await this.#text(assignment, file)]),
    );
    const opened = parseTlsFiles(Object.fromEntries(entries));
    const installed = opened && {
      ...opened.installed,
      revisions: hasList ? await this.#readRevisions(assignment) : undefined,
    };
    this.#read.set(member, { stamp, installed });
    if (opened) this.#credentials.set(member, opened.credentials);
    return installed;
  }

  /** Tells which files exist, without reading them. */
  async listFiles(assignment: Assignment): Promise<{ certificates: boolean; revocationList: boolean }> {
    const names = (await ifExists(readdir(this.#paths.tls(assignment)))) ?? [];
    return {
      certificates: Object.values(TLS_FILES).every((file) => names.includes(file)),
      revocationList: names.includes(REVOCATION_LIST),
    };
  }

  async #readRevisions(assignment: Assignment): Promise<InstalledCertificates['revisions']> {
    const parsed = parseBody(Revisions, await this.#text(assignment, REVISIONS));
    return parsed.ok ? parsed.value : undefined;
  }

  async publicKey(assignment: Assignment, which: 'current' | 'new'): Promise<string> {
    const known = which === 'current' ? await this.#text(assignment, TLS_FILES.key) : '';
    if (known !== '' && isPrivateKey(known)) return derivePublicKey(known);
    const pair = this.#unwritten.get(assignment.member) ?? newKeyPair();
    this.#unwritten.set(assignment.member, pair);
    return pair.publicKey;
  }

  forgetNewKey({ member }: Assignment, publicKey: string): void {
    if (this.#unwritten.get(member)?.publicKey === publicKey) this.#unwritten.delete(member);
  }

  async install(assignment: Assignment, publicKey: string, issued: MemberCertificates): Promise<void> {
    const { peer, server, admin, revision, revocationList } = issued;
    const folder = this.#paths.tls(assignment);
    const unwritten = this.#unwritten.get(assignment.member);
    const newKey = unwritten?.publicKey === publicKey ? unwritten.privateKey : undefined;
    const files = {
      ...(newKey && { [TLS_FILES.key]: newKey }),
      [TLS_FILES.peer]: peer.certificate,
      [TLS_FILES.peerCa]: peer.ca,
      [TLS_FILES.server]: server.certificate,
      [TLS_FILES.admin]: admin.certificate,
      [TLS_FILES.clientCa]: server.ca,
      ...(revocationList && { [REVOCATION_LIST]: Buffer.from(revocationList, 'base64') }),
    };
    const keyRevision = newKey ? revision : ((await this.#readRevisions(assignment))?.key ?? 0);
    await makeFolder(folder);
    await replaceFiles(folder, Object.entries(files));
    if (newKey) this.#unwritten.delete(assignment.member);
    // If a power cut loses this file, the others are only fetched again, so it is not worth a round of fsyncs.
    if (revision !== undefined)
      await writeFile(
        join(folder, REVISIONS),
        JSON.stringify({ installed: revision, key: keyRevision, keyId: deriveKeyId(publicKey) }),
      );
    this.#read.delete(assignment.member);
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
