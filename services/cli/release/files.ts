import { urlAddress } from '../../../shared/contracts/address.ts';
import { MEMBER_NAME, ROOT_USER } from '../../../shared/contracts/certificates.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import type { Handover } from '../../../shared/contracts/handover.ts';
import type { ClusterView } from '../../../shared/contracts/views.ts';
import { parseFlags } from '../../../shared/etcd/flags.ts';
import { Issuer, type Subject } from '../../../shared/pki/issuer.ts';
import { derivePublicKey, newKey } from '../../../shared/pki/keys.ts';
import { buildEtcdConfig } from './config.ts';
import { renderReadme } from './readme.ts';
import { CONFIG_FILE, renderSwitchScript, renderUnit, SWITCH_FILE, systemdUnitName } from './service.ts';

/** This maps relative paths to the contents of files. */
export type Files = Record<string, string | Uint8Array>;

/** These paths are relative to the working folder of etcd, so that the folder can be put anywhere. */
const TLS_FLAGS = {
  'cert-file': 'server.crt',
  'key-file': 'member.key',
  'trusted-ca-file': 'client-ca.crt',
  'peer-cert-file': 'peer.crt',
  'peer-key-file': 'member.key',
  'peer-trusted-ca-file': 'peer-ca.crt',
};

const REVOCATION_FLAGS = { 'client-crl-file': 'revoked.crl', 'peer-crl-file': 'revoked.crl' };

const inFolder = (folder: string, files: Files): Files =>
  Object.fromEntries(Object.entries(files).map(([name, text]) => [`${folder}/${name}`, text]));

/**
 * Members' own keys never leave their hosts, so each member gets a new key, with certificates like those that its
 * agent had.
 */
async function issueCredentials(
  view: ClusterView,
  cas: NonNullable<Handover['authorities']>,
  now: Date,
  ttlMs: number,
) {
  const issuers = { peer: Issuer.fromPem(cas.peer), client: Issuer.fromPem(cas.client) };
  const sign = (ca: keyof typeof issuers, key: string, subject: Omit<Subject, 'publicKey'>) =>
    issuers[ca].sign({ ...subject, publicKey: derivePublicKey(key) }, now, ttlMs);
  const trusted = { 'client-ca.crt': cas.client.certificate, 'peer-ca.crt': cas.peer.certificate };
  const adminKey = newKey();
  return {
    shared: {
      ...inFolder('ca', { ...trusted, 'client-ca.key': cas.client.key, 'peer-ca.key': cas.peer.key }),
      ...inFolder('admin', {
        'ca.crt': cas.client.certificate,
        'root.key': adminKey,
        'root.crt': await sign('client', adminKey, {
          holder: ROOT_USER,
          commonName: ROOT_USER,
          uses: ['client'],
        }),
      }),
    },
    async issueMember(holder: string, inherited: string[] = []): Promise<Files> {
      const key = newKey();
      // The names come from the log, since a host could claim any in its arguments.
      const member = view.members.find(({ host }) => host === holder);
      const names = [
        MEMBER_NAME,
        ...inherited,
        ...[member?.peerUrl, member?.clientUrl].flatMap((url) => (url ? urlAddress(url) : [])),
      ];
      const local = ['localhost', '127.0.0.1', '::1'];
      const uses: Subject['uses'] = ['server', 'client'];
      return {
        ...trusted,
        'client-ca.crt': cas.clientTrust ?? cas.client.certificate,
        'peer-ca.crt': cas.peerTrust ?? cas.peer.certificate,
        ...(cas.revocationList && { 'revoked.crl': Buffer.from(cas.revocationList, 'base64') }),
        'member.key': key,
        'peer.crt': await sign('peer', key, {
          holder,
          names: view.imported ? [...names, ...local] : names,
          uses,
        }),
        'server.crt': await sign('client', key, { holder, names: [...names, ...local, ...view.san], uses }),
      };
    },
  };
}

/**
 * Returns every file that is needed to run a cluster without Quorate. If the handover has no CAs, it leaves out keys
 * and certificates.
 */
export async function releaseFiles(
  view: ClusterView,
  handover: Handover,
  now: Date,
  ttlMs: number,
): Promise<{ files: Files; warnings: Reason[]; expiresAt: string | undefined }> {
  const credentials =
    handover.authorities && (await issueCredentials(view, handover.authorities, now, ttlMs));
  const expiresAt = credentials && new Date(Math.floor((now.getTime() + ttlMs) / 1000) * 1000).toISOString();
  const files: Files = { 'README.md': renderReadme(view, handover, expiresAt), ...credentials?.shared };
  const leftOut = new Set<string>();
  for (const member of handover.members) {
    const flags = parseFlags(member.args);
    const self = view.members.find(({ host }) => host === member.host);
    // An imported cluster may do without some of these, and a list that the operator has named in a setting stays.
    const isReplaced = ([flag]: [string, string]) =>
      flag.endsWith('-crl-file') ? !(flag in view.settings) : flag in flags;
    const tlsFlags = {
      ...(credentials && TLS_FLAGS),
      ...(handover.authorities?.revocationList && REVOCATION_FLAGS),
    };
    const config = buildEtcdConfig({
      ...flags,
      ...Object.fromEntries(Object.entries(tlsFlags).filter(isReplaced)),
      // These two flags matter only to a member with no data, which must never form a second cluster.
      'initial-cluster': view.members
        .map((it) => `${it === self ? flags.name : it.host}=${it.peerUrl}`)
        .join(','),
      'initial-cluster-state': 'existing',
    });
    for (const arg of config.leftOut) leftOut.add(arg);
    const installed = {
      [CONFIG_FILE]: config.text,
      ...(await credentials?.issueMember(member.host, member.names)),
    };
    const own = {
      ...installed,
      [systemdUnitName(view.name)]: renderUnit(view.name, member),
      [SWITCH_FILE]: renderSwitchScript(view.name, member, Object.keys(installed)),
    };
    Object.assign(files, inFolder(`members/${member.host}`, own));
  }
  const warnings = [...leftOut].map(
    (arg): Reason => ({
      code: 'setting-left-out',
      message: `Quorate knows no place for ${arg} in etcd's configuration file, so a member that is switched runs without it`,
      hint: `If your version of etcd has a key for it, add that to each ${CONFIG_FILE}.`,
    }),
  );
  return { files, warnings, expiresAt };
}
