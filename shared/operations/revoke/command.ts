import * as z from 'zod';
import { HolderName, MAX_TTL_MS } from '../../contracts/certificates.ts';
import { AllowDowntime, commonFields } from '../../contracts/commands.ts';
import { type Reason, refuse } from '../../contracts/errors.ts';
import { Id } from '../../contracts/names.ts';
import { type Pki, type RevokedCertificate, Serial } from '../../contracts/pki.ts';
import { assess } from '../../domain/health/assess.ts';
import type { Assessment } from '../../domain/health/assessment.ts';
import { isValidAt } from '../../domain/model/issued.ts';
import { isRevoked, isTrusted, toTheSecond } from '../../domain/model/pki.ts';
import type { Cluster } from '../../domain/model/state.ts';
import { unknownCertificate } from '../certificates/reasons.ts';
import { explainNoCa } from '../certificates/signing.ts';
import { defineOperation } from '../command-definition.ts';
import {
  certificatesUnlisted,
  ownRevocationList,
  peerCertificateKept,
  revocationListFull,
} from './reasons.ts';
import { endangersQuorum, roomOnList, toRevoked, validCertificates } from './revocation.ts';

/** Takes a serial number as openssl prints it, with or without `serial=` and colons. */
const SerialText = z
  .string()
  .max(128)
  .transform((text) => {
    const digits = text
      .trim()
      .toLowerCase()
      .replace(/^serial=|^0x|:/g, '');
    const significant = digits.replace(/^0+(?=.)/, '');
    return significant.length % 2 === 0 ? significant : `0${significant}`;
  })
  .pipe(Serial);

const RevokeBody = z.strictObject({
  ...commonFields,
  /** An application, or the host of a member. */
  name: HolderName,
  /** Revokes only the certificates with this key. */
  key: Id.optional(),
  /** Revokes only this certificate. The log need not know it. */
  serial: SerialText.optional(),
  allowDowntime: AllowDowntime,
});
type RevokeBody = z.output<typeof RevokeBody>;

/** Returns why the members do not read Quorate's revocation list on the client port. */
export const checkOwnList = ({ name, spec }: Cluster): Reason | undefined =>
  [spec, ...Object.values(spec.imported?.hosts ?? {})].some(({ settings }) => 'client-crl-file' in settings)
    ? ownRevocationList(name, 'client-crl-file')
    : undefined;

const isMeant = ({ name, key, serial }: RevokeBody, it: RevokedCertificate): boolean =>
  serial ? it.serial === serial : it.name === name && (key === undefined || it.key === key);

function selectCertificates(body: RevokeBody, pki: Pki, assessment: Assessment) {
  const { name, serial } = body;
  const { cluster, input } = assessment;
  const meant = validCertificates(assessment, pki).filter((it) => isMeant(body, it));
  const kept = meant.filter((it) => endangersQuorum(it, assessment));
  const certificates: RevokedCertificate[] = meant.filter((it) => !kept.includes(it)).map(toRevoked);
  if (serial && meant.length === 0 && !isRevoked(pki, serial)) {
    // Nobody knows when such a certificate expires, so it stays on the list for as long as any of Quorate's can last.
    const expiresAt = toTheSecond(input.wall.getTime() + MAX_TTL_MS);
    // The first release logged an application's key, though not its serial. That key must not be certified again.
    const tracked = cluster.certificates.find((it) => it.name === name && it.serial === undefined);
    certificates.push({ serial, name, expiresAt, ...(tracked && { key: tracked.key }) });
  }
  const unlisted = cluster.unlisted.findLast(
    (it) => !serial && (it.name ?? name) === name && isValidAt(it, input.wall) && isTrusted(pki, it.ca),
  );
  const warnings = [
    ...kept.slice(0, 1).map((it) => peerCertificateKept(cluster.name, it.name)),
    ...(unlisted ? [certificatesUnlisted(cluster.name, name, unlisted.expiresAt)] : []),
  ];
  return { certificates, warnings };
}

export const certRevokeCommand = defineOperation({
  summary: 'Revoke the certificates of an application or a member, and end their connections',
  body: RevokeBody,
  duringRestore: 'allowed',
  decide(cluster, body, { input, newId }) {
    const { name, key, allowDowntime } = body;
    const { pki } = cluster.spec;
    if (!pki) return refuse(explainNoCa(cluster));
    const { certificates, warnings } = selectCertificates(body, pki, assess(cluster, input));
    const objection =
      checkOwnList(cluster) ??
      (certificates.length > roomOnList(pki, input.wall) ? revocationListFull(cluster.name) : undefined);
    if (objection) return refuse(objection);
    const goals = [{ until: 'certified' as const, task: newId(), allowDowntime }];
    if (certificates.length > 0)
      return {
        ok: true,
        events: [{ type: 'certificate.revoked', certificates, disconnect: true }],
        goals,
        warnings,
      };
    const [whyNone] = warnings;
    if (whyNone) return refuse(whyNone);
    const known = pki.revoked?.filter((it) => isMeant(body, it)) ?? [];
    if (known.length === 0)
      return refuse(
        unknownCertificate(cluster.name, name, key, [...new Set(cluster.issued.map((it) => it.name))]),
      );
    // A repeat changes nothing, unless the members have not been restarted for these, as after a member has left.
    const isDisconnected = known.every(({ revision = 0 }) => revision <= (pki.restartAt ?? 0));
    return {
      ok: true,
      events: isDisconnected ? [] : [{ type: 'certificate.revoked', certificates: [], disconnect: true }],
      goals,
    };
  },
});
