import { addressOf } from '../../../shared/contracts/address.ts';
import { MEMBER_NAME, ROOT_USER } from '../../../shared/contracts/certificates.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import type { Handover } from '../../../shared/contracts/handover.ts';
import type { ClusterView } from '../../../shared/contracts/views.ts';
import { Issuer, type Subject } from '../../../shared/pki/issuer.ts';
import { newKey, publicKeyOf } from '../../../shared/pki/keys.ts';
import { configOf, flagsIn } from './config.ts';
import { readmeOf } from './readme.ts';
import { CONFIG_FILE, SWITCH_FILE, switchOf, unitNameOf, unitOf } from './service.ts';

/** Texts by their relative paths. */
export type Files = Record<string, string>;

/** etcd runs in the folder that holds these, so that the folder can be put anywhere. */
const TLS_FLAGS = {
  'cert-file': 'server.crt',
  'key-file': 'member.key',
  'trusted-ca-file': 'client-ca.crt',
  'peer-cert-file': 'peer.crt',
  'peer-key-file': 'member.key',
  'peer-trusted-ca-file': 'peer-ca.crt',
};

const under = (folder: string, files: Files): Files =>
  Object.fromEntries(Object.entries(files).map(([name, text]) => [`${folder}/${name}`, text]));

/** Members' own keys never leave their hosts, so each gets a new one, certified as its agent's was. */
async function issueCredentials(
  view: ClusterView,
  cas: NonNullable<Handover['authorities']>,
  now: Date,
  ttlMs: number,
) {
  const issuers = { peer: Issuer.fromPem(cas.peer), client: Issuer.fromPem(cas.client) };
  const sign = (ca: keyof typeof cas, key: string, subject: Omit<Subject, 'publicKey'>) =>
    issuers[ca].sign({ ...subject, publicKey: publicKeyOf(key) }, now, ttlMs);
  const trusted = { 'client-ca.crt': cas.client.certificate, 'peer-ca.crt': cas.peer.certificate };
  const adminKey = newKey();
  return {
    shared: {
      ...under('ca', { ...trusted, 'client-ca.key': cas.client.key, 'peer-ca.key': cas.peer.key }),
      ...under('admin', {
        'ca.crt': cas.client.certificate,
        'root.key': adminKey,
        'root.crt': await sign('client', adminKey, {
          holder: ROOT_USER,
          commonName: ROOT_USER,
          uses: ['client'],
        }),
      }),
    },
    async issueMember(holder: string): Promise<Files> {
      const key = newKey();
      // The names come from the log, since a host could claim any in its arguments.
      const member = view.members.find(({ host }) => host === holder);
      const names = [
        MEMBER_NAME,
        ...[member?.peerUrl, member?.clientUrl].flatMap((url) => (url ? addressOf(url) : [])),
      ];
      const local = ['localhost', '127.0.0.1', '::1'];
      const uses: Subject['uses'] = ['server', 'client'];
      return {
        ...trusted,
        'member.key': key,
        'peer.crt': await sign('peer', key, { holder, names, uses }),
        'server.crt': await sign('client', key, { holder, names: [...names, ...local, ...view.san], uses }),
      };
    },
  };
}

/** Every file that running a cluster without Quorate takes. Given no CAs, it leaves out keys and certificates. */
export async function releaseFiles(
  view: ClusterView,
  handover: Handover,
  now: Date,
  ttlMs: number,
): Promise<{ files: Files; warnings: Reason[]; expiresAt: string | undefined }> {
  const credentials =
    handover.authorities && (await issueCredentials(view, handover.authorities, now, ttlMs));
  const expiresAt = credentials && new Date(Math.floor((now.getTime() + ttlMs) / 1000) * 1000).toISOString();
  const files: Files = { 'README.md': readmeOf(view, handover, expiresAt), ...credentials?.shared };
  const leftOut = new Set<string>();
  for (const member of handover.members) {
    const config = configOf({
      ...flagsIn(member.args),
      ...(credentials && TLS_FLAGS),
      // These two count only for a member with no data, which must never found a second cluster.
      'initial-cluster': view.members.map(({ host, peerUrl }) => `${host}=${peerUrl}`).join(','),
      'initial-cluster-state': 'existing',
    });
    for (const arg of config.leftOut) leftOut.add(arg);
    const installed = { [CONFIG_FILE]: config.text, ...(await credentials?.issueMember(member.host)) };
    const own = {
      ...installed,
      [unitNameOf(view.name)]: unitOf(view.name, member),
      [SWITCH_FILE]: switchOf(view.name, member, Object.keys(installed)),
    };
    Object.assign(files, under(`members/${member.host}`, own));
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
