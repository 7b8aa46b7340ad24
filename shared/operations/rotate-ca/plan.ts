// A rotation moves to its next phase when it waits for nothing. The members get their certificates from the new CA only
// after the applications have theirs, because an application learns to trust the new CA when it renews.

import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { type Pki, type Rotation, RotationPhase } from '../../contracts/pki.ts';
import { TIMING } from '../../contracts/timing.ts';
import { checkCapabilities } from '../../domain/engine/capabilities.ts';
import type { Rule } from '../../domain/engine/rule.ts';
import type { Assessment } from '../../domain/health/assessment.ts';
import { isValidAt } from '../../domain/model/issued.ts';
import { applicationDeadlineMs, firstExpiry, newestAuthorities, trustName } from '../../domain/model/pki.ts';
import { type Cluster, quorumSize } from '../../domain/model/state.ts';
import { BY_ITSELF } from '../../runtime/words.ts';
import { concernedMembers, explainTlsLag } from '../reload-tls/progress.ts';
import { newAuthorities } from './authorities.ts';
import { applicationPending, caExpiring, clocksInDoubt, oldCertificatesValid } from './reasons.ts';

/** At most this many clusters of the fleet begin an automatic rotation at a time. */
const AUTOMATIC_AT_ONCE = 3;
const LONGEST_NOTICE_MS = 90 * 24 * 60 * 60_000;

/** Whether a majority of the voters' hosts has about the server's time. A wrong clock must not end a CA. */
function isClockConfirmed({ members, input }: Assessment, { caTtlMs = Infinity }: Pki): boolean {
  const voters = members.filter(({ role }) => role === 'voter');
  const toleranceMs = Math.min(TIMING.futureDatedMs, caTtlMs / 20);
  const agreeing = voters
    .map(({ host }) => input.host(host))
    .filter((it) => it.presence === 'online' && Math.abs(it.clockOffsetMs) < toleranceMs);
  return agreeing.length >= quorumSize(voters.length);
}

function waitsForMembers(pki: Pki, { force }: Rotation, assessment: Assessment): Reason[] {
  const members = concernedMembers(assessment);
  const voters = members.filter(({ role }) => role === 'voter');
  // A member that is left behind is cut off when the others change their certificates.
  const mayLeaveBehind =
    force && voters.filter((it) => it.presence === 'online' && !it.drain).length >= quorumSize(voters.length);
  return members
    .filter(({ presence }) => presence !== 'silent' || !mayLeaveBehind)
    .flatMap((member) => explainTlsLag(member, pki, assessment) ?? []);
}

/** An automatic rotation waits until no certificate from the old CA is valid, since any of them may still be loaded. */
function waitsForExpiry(pki: Pki, assessment: Assessment): Reason[] {
  const { cluster, input } = assessment;
  if (pki.clientCa === newestAuthorities(pki).clientCa) return [];
  const old = [...cluster.issued, ...cluster.unlisted].filter(
    (it) => it.ca === pki.clientCa && it.member === undefined,
  );
  // The holders of other CAs' certificates are not known, and they too verify the members with the old CA.
  const lastMs = pki.clientTrust
    ? Infinity
    : Math.max(0, ...old.map(({ expiresAt }) => Date.parse(expiresAt)));
  const untilMs = Math.min(lastMs, applicationDeadlineMs(pki));
  if (input.wall.getTime() < untilMs) return [oldCertificatesValid(cluster.name, untilMs)];
  return isClockConfirmed(assessment, pki) ? [] : [clocksInDoubt(cluster.name)];
}

function waitsForApplications(pki: Pki, { cluster, input }: Assessment): Reason[] {
  const trust = trustName(pki);
  const tracked = cluster.certificates.filter((it) => !it.transient && isValidAt(it, input.wall));
  const behind = tracked.filter((it) => it.trust !== trust || it.unconfirmed);
  if (behind.length > 0)
    return [applicationPending(cluster.name, [...new Set(behind.map(({ name }) => name))])];
  const sinceMs = input.wall.getTime() - Date.parse(cluster.renewedAt ?? '');
  const message = 'every application has renewed, and the last gets a moment to load its new files';
  return sinceMs >= 0 && sinceMs < TIMING.applicationReloadMs
    ? [{ code: 'application-pending', message, hint: BY_ITSELF }]
    : [];
}

/** Returns what the open rotation waits for before its next phase. */
export function explainRotation(assessment: Assessment): Reason[] {
  const { pki } = assessment.cluster.spec;
  const rotation = pki?.rotation;
  if (!pki || !rotation) return [];
  const members = waitsForMembers(pki, rotation, assessment);
  if (rotation.phase !== 'applications' || rotation.force) return members;
  return [
    ...(rotation.automatic ? waitsForExpiry(pki, assessment) : waitsForApplications(pki, assessment)),
    ...members,
  ];
}

export const advanceRotation: Rule = (assessment) => {
  const rotation = assessment.cluster.spec.pki?.rotation;
  if (!rotation || explainRotation(assessment).length > 0) return [];
  const phase = RotationPhase.options[RotationPhase.options.indexOf(rotation.phase) + 1];
  return [phase ? { type: 'ca.rotation-advanced', phase } : { type: 'ca.rotation-ended', outcome: 'done' }];
};

const isStartingAutomatically = ({ spec, destroyed }: Cluster): boolean =>
  !destroyed && spec.pki?.rotation?.automatic === true && spec.pki.rotation.phase === 'trust';

/**
 * Begins a rotation when the derived CAs have a third of their life left. It opens no operation, because it may wait
 * for years, and the cluster is settled meanwhile. A supplied CA is kept, and only the peer CA is replaced.
 */
export const rotateInTime: Rule = (assessment, newId): ClusterEvent[] => {
  const { cluster, members, input } = assessment;
  const { pki } = cluster.spec;
  if (!pki?.caExpiresAt || !pki.caTtlMs || pki.rotation || pki.tlsSwitch || cluster.open.length > 0)
    return [];
  const leftMs = Date.parse(pki.caExpiresAt) - input.wall.getTime();
  if (leftMs > pki.caTtlMs / 3 || leftMs <= 0 || !isClockConfirmed(assessment, pki)) return [];
  const hosts = members.map(({ host }) => host);
  if (checkCapabilities('change-certificates', hosts, input)) return [];
  if ([...input.fleet.clusters.values()].filter(isStartingAutomatically).length >= AUTOMATIC_AT_ONCE)
    return [];
  const supplied = pki.supplied && { ...pki.supplied, id: pki.clientCa, hasRoot: true };
  const next = newAuthorities({ supplied, clientTrust: pki.clientTrust }, pki.caTtlMs, {
    input,
    newId,
    secret: pki.secret,
  });
  const options = { automatic: true, force: false, allowDowntime: false };
  return [{ type: 'ca.rotation-started', rotation: newId(), next, phase: 'trust', ...options }];
};

/** Warns of a CA that should have been replaced by now. */
export function caWarnings(assessment: Assessment): Reason[] {
  const { cluster, input } = assessment;
  const { pki } = cluster.spec;
  const expiresAt = pki && firstExpiry(pki);
  if (!pki || !expiresAt) return [];
  const isSupplied = expiresAt === pki.supplied?.expiresAt;
  const noticeMs = Math.min(LONGEST_NOTICE_MS, isSupplied ? Infinity : (pki.caTtlMs ?? 0) / 20);
  const leftMs = Date.parse(expiresAt) - input.wall.getTime();
  return leftMs > noticeMs
    ? []
    : [
        caExpiring(cluster.name, expiresAt, leftMs <= 0, Boolean(pki.supplied)),
        ...explainRotation(assessment),
      ];
}
