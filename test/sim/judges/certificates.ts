import type { SimHost } from '../fakes/host.ts';
import type { Damage } from '../faults.ts';
import type { Operator } from '../operator.ts';
import type { World } from '../world.ts';
import { onLog, readDecisions, wasStalled } from './truth.ts';

/**
 * The time allowed between a check and the action that relies on it, as when a founder waits to start or an answer is
 * delayed.
 */
const LAG_MS = 3000;
const DAY_MS = 86_400_000;
const ENDINGS = ['cluster.destroyed', 'cluster.released', 'cluster.restored'];

/** Returns what was wrong with a member's certificate `agoMs` ago by its host's clock, or undefined if nothing was. */
export function checkCertificate(world: World, host: SimHost, member: string, agoMs = 0) {
  const held = host.certificates.get(member);
  if (!held) return 'no certificate';
  const now = world.processes.get(host.name).wall().getTime();
  // etcd can start with such a certificate, but it must be replaced once the clocks have been right for a while.
  if (agoMs === 0 && Date.parse(held.issuedAt) - now > DAY_MS) return 'a certificate from the future';
  return Date.parse(held.expiresAt) <= now - agoMs ? 'an expired certificate' : undefined;
}

/** Checks that etcd starts only with a certificate, and that the log accounts for every certificate that is signed. */
export function judgeCertificates(world: World, operator: Operator, damage: Damage) {
  const members = new Map<string, { cluster: string; host: string; leftAt: number }>();
  const successors = new Map<string, { member: string; host: string }[]>();
  onLog(world, ({ cluster, events = [] }) => {
    for (const event of events) {
      if (event.type === 'restore.requested') successors.set(event.incarnation, event.founders);
      for (const [id, member] of members) {
        const ended = ENDINGS.includes(event.type) && member.cluster === cluster;
        if (ended || (event.type === 'membership.departed' && event.member === id))
          member.leftAt = Math.min(member.leftAt, world.time.now);
      }
      const joining =
        { 'membership.wanted': [event], 'cluster.restored': successors.get(event.incarnation) }[event.type] ??
        event.members;
      for (const { member, host } of joining ?? []) members.set(member, { cluster, host, leftAt: Infinity });
    }
  });

  world.watchers.push({
    launching(host, { placement, member, spec }) {
      const hasJumped = world.time.now - world.processes.get(host.name).jumpedAt < LAG_MS;
      const agoMs = hasJumped || wasStalled(world, host.name, LAG_MS) ? Infinity : LAG_MS;
      // Without a CA of Quorate's, an imported member serves the certificates that it had.
      const flaw = placement.tls && spec.pki && checkCertificate(world, host, member, agoMs);
      if (flaw) world.violate('etcd starts only with a certificate', `${host.name} has ${flaw}`);
    },
    signing(controller, { cluster, holder, ca }) {
      if (ca.kind !== 'peer') return;
      const since =
        wasStalled(world, controller, LAG_MS) || damage.logLostAt !== undefined ? 0 : world.time.now - LAG_MS;
      const entitled = [...members.values()].some(
        (member) => member.cluster === cluster && member.host === holder && member.leftAt > since,
      );
      if (!entitled) world.violate('only members are certified', `${holder} in ${cluster}`);
    },
  });

  operator.watchers.push({
    accepted({ target, body }, { issued }) {
      const recorded = ({ events }) =>
        events.some(({ type, name }) => type === 'certificate.issued' && name === body.name);
      if (issued && damage.logLostAt === undefined && !readDecisions(world, target).some(recorded))
        world.violate('record, then act', `${body.name} has a certificate that the log lacks`);
    },
  });
}
