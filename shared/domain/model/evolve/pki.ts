import type { Authorities, Pki, Rotation, RotationPhase } from '../../../contracts/pki.ts';
import { pickAuthorities } from '../pki.ts';
import type { Cluster } from '../state.ts';
import type { EventAbout, EventContext } from './members.ts';

/** Gives a cluster a changed `Pki`, under a new revision. */
export const withPki = (cluster: Cluster, pki: Pki, { generation }: EventContext): Cluster => ({
  ...cluster,
  spec: { ...cluster.spec, pki: { ...pki, revision: generation } },
});

/**
 * Forgets the certificates of CAs that are no longer trusted. Those of a supplied CA are kept, and all of them if there
 * are other trusted CAs, because the operator can make Quorate trust any of those again.
 */
function withoutCas(cluster: Cluster, pki: Pki, old: Authorities, context: EventContext): Cluster {
  const gone = [old.peerCa, ...(old.supplied || pki.clientTrust ? [] : [old.clientCa])];
  const stays = ({ ca }: { ca?: string | undefined }) => ca === undefined || !gone.includes(ca);
  const next = { ...cluster, issued: cluster.issued.filter(stays), unlisted: cluster.unlisted.filter(stays) };
  return withPki(next, { ...pki, revoked: pki.revoked?.filter(stays) }, context);
}

function enterPhase(
  cluster: Cluster,
  pki: Pki,
  rotation: Rotation,
  phase: RotationPhase,
  context: EventContext,
): Cluster {
  const { other, since } = rotation;
  switch (phase) {
    case 'trust':
    case 'applications':
      return withPki(cluster, { ...pki, rotation: { ...rotation, phase } }, context);
    case 'members': {
      const swapped = { ...rotation, phase, other: pickAuthorities(pki) };
      return withPki(cluster, { ...pki, ...pickAuthorities(other), rotation: swapped }, context);
    }
    case 'drop': {
      const next = {
        ...pki,
        rotation: { ...rotation, phase },
        restartAt: context.generation,
        newKeysAt: since,
      };
      return withPki(cluster, next, context);
    }
  }
}

export function evolveRotation(cluster: Cluster, event: EventAbout<'ca'>, context: EventContext): Cluster {
  const { pki } = cluster.spec;
  if (!pki) return cluster;
  if (event.type === 'ca.rotation-started') {
    const { rotation: id, next, phase, automatic, force, allowDowntime } = event;
    const rotation = { id, phase, automatic, force, allowDowntime, since: context.generation, other: next };
    if (phase !== 'drop') return enterPhase(cluster, pki, rotation, phase, context);
    const swapped = { ...rotation, other: pickAuthorities(pki) };
    return enterPhase(cluster, { ...pki, ...pickAuthorities(next) }, swapped, phase, context);
  }
  const { rotation } = pki;
  if (!rotation) return cluster;
  switch (event.type) {
    case 'ca.rotation-amended': {
      const { automatic, force, allowDowntime } = event;
      return withPki(
        cluster,
        { ...pki, rotation: { ...rotation, automatic, force, allowDowntime } },
        context,
      );
    }
    case 'ca.rotation-advanced':
      return enterPhase(cluster, pki, rotation, event.phase, context);
    case 'ca.rotation-ended': {
      const { other } = rotation;
      const ended = { ...pki, rotation: undefined };
      if (event.outcome === 'done') return withoutCas(cluster, ended, other, context);
      // A derived CA that has signed nothing may stay trusted until the members next start. Any other may not.
      const isHarmless = !other.supplied && other.clientTrust === pki.clientTrust;
      return withPki(cluster, isHarmless ? ended : { ...ended, restartAt: context.generation }, context);
    }
  }
}

export function evolveTls(cluster: Cluster, event: EventAbout<'tls'>, context: EventContext): Cluster {
  if (event.type === 'tls.switch-started') {
    const tlsSwitch = { id: event.switch, phase: 'dial' as const, allowDowntime: event.allowDowntime };
    return withPki(cluster, { ...event.pki, tlsSwitch, restartAt: context.generation }, context);
  }
  const { pki } = cluster.spec;
  if (!pki) return cluster;
  // The members' files stay the same through these changes, so the revision does too.
  const withSwitch = (tlsSwitch: Pki['tlsSwitch']) => ({
    ...cluster,
    spec: { ...cluster.spec, pki: { ...pki, tlsSwitch } },
  });
  switch (event.type) {
    case 'tls.names-changed':
      return withPki(cluster, { ...pki, sans: event.sans }, context);
    case 'tls.switch-amended':
      return withSwitch(pki.tlsSwitch && { ...pki.tlsSwitch, allowDowntime: event.allowDowntime });
    case 'tls.switch-advanced':
      return withSwitch(pki.tlsSwitch && { ...pki.tlsSwitch, phase: 'listen' });
    case 'tls.switch-ended': {
      if (event.outcome === 'done') return withSwitch(undefined);
      const members = cluster.members.map((member) => ({ ...member, certificateExpiresAt: undefined }));
      return {
        ...cluster,
        spec: { ...cluster.spec, pki: undefined },
        members,
        certificates: [],
        issued: [],
        unlisted: [],
      };
    }
  }
}
