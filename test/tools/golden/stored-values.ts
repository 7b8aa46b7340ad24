// Users' logs, certificates and credentials depend on these values, although no file format spells them out.

import { createHash, X509Certificate } from 'node:crypto';
import { serverLogin } from '../../../services/access/bus/accounts.ts';
import { describeBusCas } from '../../../services/access/bus/identity.ts';
import { derivePassword } from '../../../services/access/passwords.ts';
import { computeProof } from '../../../shared/bus/login-proof.ts';
import { commandOrigin } from '../../../shared/domain/engine/decide.ts';
import { parseClusterCommand, parseHostCommand } from '../../../shared/operations/parse.ts';
import { Secret } from '../../../shared/pki/secret.ts';
import { createSigner } from '../../../shared/pki/signer.ts';

const confirm = '0123456789abcdef';
const schedule = { everyMs: 3_600_000, keep: 5 };
const publicKey = '-----BEGIN PUBLIC KEY-----AAAA-----END PUBLIC KEY-----';

/** Each command is given with as few fields as it allows, and with all. The keys are not in the schema's order. */
const CLUSTER_COMMANDS = {
  form: [
    { hosts: ['a'] },
    {
      acceptRewind: true,
      fromSnapshot: 'abc',
      snapshots: schedule,
      metricsPort: 2381,
      etcdVersion: '3.5',
      set: { 'snapshot-count': '500', 'log-level': 'warn' },
      certTtlMs: 86_400_000,
      san: ['etcd.example.com'],
      tls: 'on',
      awaitHosts: true,
      witnesses: ['b'],
      hosts: ['b', 'a'],
    },
  ],
  add: [{ hosts: ['a'] }, { awaitHosts: true, witnesses: ['a'], hosts: ['a'] }],
  remove: [{ hosts: ['a'] }],
  replace: [
    { old: 'a', new: 'b' },
    { awaitHosts: true, new: 'b', old: 'a' },
  ],
  members: [{ hosts: ['a'] }, { awaitHosts: true, witnesses: ['a'], hosts: ['a'] }],
  pause: [{}],
  resume: [{}],
  adopt: [{}, { keep: 'abcdef' }],
  destroy: [{ confirm }],
  restart: [
    {},
    { allowDowntime: true, metricsPort: 0, unset: ['log-level'], set: { 'snapshot-count': '9' } },
  ],
  upgrade: [{ to: '3.6' }, { allowDowntime: true, to: '3.6.1' }],
  downgrade: [{ to: '3.5' }, { allowDowntime: true, to: '3.5.1' }],
  defrag: [{}, { allowDowntime: true, compact: true }],
  'snapshot-save': [{}],
  'snapshot-schedule': [{}, { keep: 5, everyMs: 3_600_000 }],
  restore: [
    { confirm, snapshot: 'abc' },
    { acceptRewind: true, hosts: ['a'], snapshot: 'abc', confirm },
  ],
  recover: [{ confirm }, { acceptRewind: true, from: 'a', confirm }],
  cancel: [{}],
  export: [{}],
  release: [{}, { exportSeq: 7 }],
  'cert-issue': [
    { name: 'app', publicKey },
    { transient: true, cn: false, ttlMs: 86_400_000, publicKey, name: 'app' },
  ],
  'cert-forget': [{ name: 'app' }, { key: 'abc', name: 'app' }],
  'login-remove': [{}],
};
const HOST_COMMANDS = { drain: [{}, { allowDowntime: true }], undrain: [{}], forget: [{}] };

/** The log stores a digest of each command, and a repeat with another digest is refused as `id-reused`. */
export function commandDigests() {
  const digests = (commands, parse) =>
    Object.entries<object[]>(commands).map(([verb, bodies]) => [
      verb,
      bodies.map((body) => {
        const parsed = parse(`quorate.cmd.x.${verb}`, JSON.stringify({ ...body, id: 'key' }));
        return parsed.ok ? commandOrigin(parsed.value, 'operation').command.digest : parsed.error.message;
      }),
    ]);
  return Object.fromEntries([
    ...digests(CLUSTER_COMMANDS, parseClusterCommand),
    ...digests(HOST_COMMANDS, parseHostCommand),
  ]);
}

/** Hashes the signed part of a CA's certificate after its serial number: its names, validity, key and extensions. */
function authorityDigest(pem: string) {
  const { raw, serialNumber } = new X509Certificate(pem);
  const start = raw.indexOf(serialNumber, 'hex') + serialNumber.length / 2;
  const end = 8 + raw.readUInt16BE(6);
  return createHash('sha256').update(raw.subarray(start, end)).digest('hex');
}

/** Returns everything that a server derives from its secret. */
export async function derivedValues() {
  const secret = new Secret('0123456789abcdef0123456789abcdef');
  const signer = createSigner(() => secret);
  const grant = { name: 'a', role: 'host', number: 2, revoked: false } as const;
  const etcdAuthority = async (kind) =>
    authorityDigest(
      (
        await signer.reveal('prod', {
          kind,
          of: { secret: secret.id, peerCa: '0123456789abcdef', clientCa: '0123456789abcdef' },
        })
      ).certificate,
    );
  return {
    secretId: secret.id,
    serverLogin: serverLogin(secret),
    hostPassword: derivePassword(secret, grant),
    loginProof: computeProof(derivePassword(secret, grant)),
    busAuthority: authorityDigest(await describeBusCas([secret])),
    clientAuthority: await etcdAuthority('client'),
    peerAuthority: await etcdAuthority('peer'),
  };
}
