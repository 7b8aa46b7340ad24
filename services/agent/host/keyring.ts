import { lstat, readdir, readFile, readlink, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createSecureContext } from 'node:tls';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import type { MemberCertificates } from '../../../shared/contracts/certificates.ts';
import { findOrigin, lacksCaKey } from '../../../shared/contracts/import.ts';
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
import { ignore } from '../../../shared/runtime/ignore.ts';
import type { Credentials } from '../etcd/credentials.ts';
import { InheritedFiles, readImportClient } from '../import/inherited-files.ts';
import {
  buildInheritedCredentials,
  chooseClientPair,
  findFirstExpiry,
  isMatchingPair,
  peerPair,
  serverPair,
} from '../import/inherited-tls.ts';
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
/**
 * In an imported cluster, etcd reads its peer certificate and that certificate's key from this one file. It holds the
 * member's old ones until all members trust Quorate's peer CA, and can then be replaced under the running etcd.
 */
export const PEER_IDENTITY = 'peer.pem';
/** This is written last, so the other files are at least as new as it says. */
const REVISIONS = 'revisions.json';
const Revisions = TlsRevisions.omit({ started: true });

type Texts = Record<keyof typeof TLS_FILES, string>;

/** The path at which etcd reads its certificates. It is a link into `--dir`, which may change while etcd runs. */
export const tlsLinkPath = (dataFolder: string): string => join(dataFolder, 'tls');

/** The same for the TLS files that an imported member had. */
export const inheritedLinkPath = (dataFolder: string): string => join(dataFolder, 'inherited-tls');

async function replaceTlsLink(path: string, target: string): Promise<void> {
  if ((await readlink(path).catch(ignore)) === target) return;
  await rm(`${path}.draft`, { force: true });
  await ifExists(
    symlink(target, `${path}.draft`).then(async () => {
      // Copying the data folder may have turned the link into a folder.
      if ((await ifExists(lstat(path)))?.isDirectory()) await rm(path, { recursive: true });
      await rename(`${path}.draft`, path);
    }),
  );
}

function parseTlsFiles(
  texts: Texts,
  peerIdentity: string,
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
      peer: createSecureContext({
        ca: peerCa,
        cert: peerIdentity || peer,
        key: peerIdentity || key,
        allowPartialTrustChain: true,
      }),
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

  readonly #inheritedFiles: InheritedFiles;
  readonly #inherited = new Map<
    string,
    { stamp: string; credentials: Credentials; expiresAt: string | undefined }
  >();

  constructor(paths: ReturnType<typeof agentPaths>, inheritedFiles = new InheritedFiles(paths)) {
    this.#paths = paths;
    this.#inheritedFiles = inheritedFiles;
  }

  /** Returns the last complete set that {@link load} found. It stays in use while lost files are replaced. */
  credentials = (member: string): Credentials | undefined =>
    this.#credentials.get(member) ?? this.#inherited.get(member)?.credentials;

  async loadInherited(assignment: Assignment): Promise<{ expiresAt: string } | undefined> {
    const { member, spec } = assignment;
    // With the CA's key, a member serves its old certificates only until it is taken over.
    const isServed = lacksCaKey(spec) || (spec.pki && findOrigin(assignment)?.taken === false);
    if (!isServed) return undefined;
    const [pems, given] = await Promise.all([
      this.#inheritedFiles.read(assignment),
      readImportClient(this.#paths),
    ]);
    const stamp = JSON.stringify([pems, given, spec.imported?.serverTrust]);
    const pairs = [serverPair(pems) ?? [], peerPair(pems) ?? []].flat();
    if (this.#inherited.get(member)?.stamp !== stamp && pairs.length > 0 && pairs.every(isMatchingPair)) {
      const credentials = buildInheritedCredentials(
        pems,
        chooseClientPair([given], pems),
        spec.imported?.serverTrust,
      );
      this.#inherited.set(member, { stamp, credentials, expiresAt: findFirstExpiry(pems) });
    }
    const expiresAt = this.#inherited.get(member)?.expiresAt;
    return expiresAt === undefined ? undefined : { expiresAt };
  }

  /** Returns the text of {@link PEER_IDENTITY}, if the member has that file. */
  async #buildPeerIdentity(
    assignment: Assignment,
    issued: MemberCertificates,
    newKey: string | undefined,
  ): Promise<string | undefined> {
    if (!assignment.spec.imported?.peerTls) return undefined;
    const inherited = issued.inheritsPeerCertificate && peerPair(await this.#inheritedFiles.read(assignment));
    if (inherited) return `${inherited.cert}\n${inherited.key}`;
    if (issued.inheritsPeerCertificate && findOrigin(assignment))
      throw new Error('it has no copy of the old peer certificate yet');
    return `${issued.peer.certificate}\n${newKey ?? (await this.#text(assignment, TLS_FILES.key))}`;
  }

  async #text(assignment: Assignment, file: string): Promise<string> {
    return (await ifExists(readFile(join(this.#paths.tls(assignment), file), 'utf8'))) ?? '';
  }

  async load(assignment: Assignment): Promise<InstalledCertificates | undefined> {
    const { member } = assignment;
    const folder = this.#paths.tls(assignment);
    // This runs at every heartbeat, and reading a file costs four times as much as a stat.
    const stamps = await Promise.all(
      [
        REVOCATION_LIST,
        REVISIONS,
        ...Object.values(TLS_FILES),
        ...(assignment.spec.imported?.peerTls ? [PEER_IDENTITY] : []),
      ].map((file) => ifExists(readFileStamp(join(folder, file)))),
    );
    const stamp = stamps.join();
    const known = this.#read.get(member);
    if (known?.stamp === stamp) return known.installed;
    const [hasList, , ...required] = stamps;
    if (required.includes(undefined)) return undefined;
    const entries = await Promise.all(
      Object.entries(TLS_FILES).map(async ([use, file]) => [use, await this.#text(assignment, file)]),
    );
    const opened = parseTlsFiles(Object.fromEntries(entries), await this.#text(assignment, PEER_IDENTITY));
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
    const peerIdentity = await this.#buildPeerIdentity(assignment, issued, newKey);
    const files = {
      ...(peerIdentity && { [PEER_IDENTITY]: peerIdentity }),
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
    for (const kept of [this.#read, this.#credentials, this.#unwritten, this.#inherited])
      kept.delete(assignment.member);
    await rm(this.#paths.tls(assignment), { recursive: true, force: true });
  }

  /** Points the link in a member's data folder at its TLS files. It does nothing if there is no data folder. */
  async link(assignment: Assignment): Promise<void> {
    const { cluster, spec } = assignment;
    const folder = this.#paths.data(assignment);
    if (spec.pki) await replaceTlsLink(tlsLinkPath(folder), this.#paths.tls(assignment));
    else if (spec.imported && lacksCaKey(spec))
      await replaceTlsLink(inheritedLinkPath(folder), this.#paths.inheritedTls(cluster, spec.imported));
  }
}
