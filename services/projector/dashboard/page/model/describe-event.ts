import type { LoggedEvent } from '../../../../../shared/contracts/log.ts';
import type { Schedule } from '../../../../../shared/contracts/snapshots.ts';
import { describeStep, isKnownStep } from '../../../../../shared/operations/steps.ts';
import { bytes, count, list, listSome } from '../../../../../shared/runtime/words.ts';
import { actText, describePolicy } from './autopilot.ts';
import { capitalise, trimSummary } from './text.ts';
import { duration, formatDateTime } from './time.ts';

/** An event, described for a person. */
export interface Line {
  text: string;
  /** Who made the request. */
  by?: string;
  detail?: string;
  /** Set for bookkeeping, which is shown only on request. */
  minor?: true;
  /** The stage, health or outcome that selects the line's icon. */
  mark?: string;
}

const minor = (text: string, detail?: string): Line => ({ text, detail, minor: true });

export const scheduleText = ({ everyMs, keep, keepDaily }: Schedule): string =>
  everyMs === 0 ? 'off' : `every ${duration(everyMs)}, keeping ${keep} and ${keepDaily} daily`;

const REACHED: Record<string, string> = {
  'member.accepted': 'accepted its assignment',
  'member.blocked': 'is blocked',
  'member.started': 'started',
  'member.learner': 'is a learner',
  'member.voter': 'is a voter',
  'member.stopped': 'stopped',
  'member.failed': 'failed',
  'member.removed': 'was removed',
  'member.released': 'was released',
};

const asString = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);

/** An unknown event may be important, so it is shown by its type, with its host and reason if it has them. */
function unknownLine(event: { type: string; host?: unknown; reason?: { message?: unknown } }): Line {
  const words = capitalise(event.type.replace('.', ': ').replaceAll('-', ' '));
  const host = asString(event.host);
  return { text: host ? `${words} (${host})` : words, detail: asString(event.reason?.message) };
}

/** Describes an event. `kindOf` returns the kind of the operation with a given id. */
export function describeEvent(event: LoggedEvent, kindOf: (operation: string | undefined) => string): Line {
  if (!('decision' in event)) {
    if (!('member' in event) || 'name' in event || !REACHED[event.type]) return unknownLine(event);
    const setAside = event.setAside && `Its data is set aside in ${event.setAside}`;
    return {
      text: `${event.host} ${REACHED[event.type]}`,
      detail: event.reason?.message ?? setAside,
      mark: event.type.slice('member.'.length),
    };
  }
  const { by } = event;
  switch (event.type) {
    case 'operation.opened':
      return { text: event.kind, by, detail: event.cause?.message, mark: 'asked' };
    case 'operation.done':
      return { text: `${kindOf(event.operation)} is done`, mark: 'done' };
    case 'operation.superseded':
      return { text: `${kindOf(event.operation)} was superseded`, detail: event.reason.message };
    case 'operation.failed':
      return { text: `${kindOf(event.operation)} failed`, detail: event.reason.message, mark: 'failed' };

    case 'cluster.health-changed':
      return { text: `Verdict: ${event.health}`, detail: trimSummary(event.summary), mark: event.health };
    case 'cluster.requested':
      return minor('The cluster was requested');
    case 'cluster.bootstrapped':
      return minor(
        `Founded by ${list(event.founders.map(({ host }) => host))}`,
        `Cluster id ${event.clusterId}`,
      );
    case 'cluster.adopted':
      return { text: `Adopted from ${list(event.members.map(({ host }) => host))}` };
    case 'cluster.paused':
    case 'cluster.resumed':
    case 'cluster.destroyed':
    case 'cluster.released':
    case 'cluster.exported':
    case 'cluster.restored':
      return { text: `The cluster was ${event.type.slice('cluster.'.length)}` };

    case 'membership.wanted':
      return { text: `${event.host} is to join${event.witness ? ' as a witness' : ''}` };
    case 'membership.unwanted':
      return { text: `${event.host} is to leave` };
    case 'membership.kept':
      return { text: `${event.host} is to stay after all` };
    case 'membership.marked':
      return { text: `${event.host} is ${event.witness ? 'now' : 'no longer'} a witness` };
    case 'membership.drained':
      return { text: `${event.host} is to be drained` };
    case 'membership.undrained':
      return { text: `${event.host} is no longer drained` };
    case 'membership.moved':
      return { text: `${event.host} moves to ${event.address}` };
    case 'membership.placed': {
      const { address, clientPort, peerPort } = event.placement;
      return minor(`${event.host} was placed`, `${address}, ports ${clientPort} and ${peerPort}`);
    }
    case 'membership.admitted':
      return minor(`${event.host} is in etcd’s list`, `Member id ${event.memberId}`);
    case 'membership.promoted':
      return minor(`${event.host} was promoted`);
    case 'membership.readdressed':
      return minor(`etcd has the new peer URL of ${event.host}`, event.peerUrl);
    case 'membership.halted':
      return minor(`${event.host} is to stop`);
    case 'membership.departed':
      return minor(`${event.host} has left`);

    case 'endpoints.changed': {
      const changes = Object.entries({ Added: event.added, Removed: event.removed });
      return {
        text: event.endpoints.length > 0 ? 'The endpoints have changed' : 'No endpoints are left',
        detail: changes
          .flatMap(([verb, urls]) => (urls.length > 0 ? `${verb} ${list(urls)}` : []))
          .join('. '),
      };
    }
    case 'certificate.installed':
      return minor(`${event.host} has certificates until ${formatDateTime(event.expiresAt)}`);
    case 'certificate.issued': {
      const line = {
        text: `Certificate for ${event.name}`,
        by,
        detail: `Valid until ${formatDateTime(event.expiresAt)}`,
      };
      return event.transient ? { ...line, minor: true } : line;
    }
    case 'certificate.forgotten':
      return { text: `Forget the certificate of ${event.name}`, by };

    case 'certificate.signed':
      return minor(`Certificates were signed for ${event.host}`);
    case 'certificate.confirmed':
      return minor(`${by} has stored its new certificate`);
    case 'certificate.revoked': {
      const names = [...new Set(event.certificates.map(({ name }) => name))];
      if (names.length === 0) return { text: 'End the connections of revoked certificates', by };
      const line = { text: `The certificates of ${listSome(names)} were revoked`, by };
      return event.disconnect ? line : { ...line, minor: true };
    }
    case 'ca.rotation-started':
      return {
        text: 'The CAs are to be replaced',
        by,
        detail: event.automatic ? 'They have a third of their life left' : undefined,
      };
    case 'ca.rotation-amended':
    case 'tls.switch-amended':
      return minor('The change of certificates has new options');
    case 'ca.rotation-advanced':
      return { text: `The CA rotation is in the phase “${event.phase}”` };
    case 'ca.rotation-ended':
      return { text: `The CA rotation is ${event.outcome}` };
    case 'tls.names-changed':
      return {
        text: `The client ports have ${event.sans.length > 0 ? `the further names ${list(event.sans)}` : 'no further names'}`,
        by,
      };
    case 'tls.switch-started':
      return { text: 'TLS is to be turned on', by };
    case 'tls.switch-advanced':
      return minor('Every member can dial with TLS');
    case 'tls.switch-ended':
      return { text: `The switch to TLS is ${event.outcome}` };
    case 'membership.secured':
      return { text: `${event.host} listens with TLS` };
    case 'import.surveyed':
      return { text: `Found running on ${list(event.members.map(({ host }) => host))}`, by };
    case 'import.ca-supplied':
      return { text: "Quorate is given the key of the cluster's CA", by };
    case 'import.started':
      return { text: 'The takeover has begun' };
    case 'import.member-taken':
      return { text: `${event.host} has been taken over` };
    case 'import.member-returned':
      return { text: `${event.host} is back with its old supervisor` };
    case 'import.cancelled':
      return { text: 'The members are handed back', by };
    case 'import.ended':
      return { text: event.outcome === 'done' ? 'The takeover is finished' : 'The takeover has stopped' };
    case 'import.peers-certified':
      return minor('The members get peer certificates from Quorate');

    case 'login.set':
      return { text: `Log in to etcd as ${event.login.user}`, by };
    case 'login.removed':
      return { text: 'Forget the login to etcd', by };

    case 'policy.set': {
      const parts = Object.entries(describePolicy(event.policy)).map((pair) => pair.join(' ').toLowerCase());
      return { text: `Policy: ${parts.join(', ')}` };
    }
    case 'autopilot.acted': {
      const compacts = event.revision === undefined ? '' : `, after compacting to revision ${event.revision}`;
      return { text: `Autopilot: ${actText(event)}${compacts}`, detail: event.reason.message, mark: 'asked' };
    }

    case 'snapshot.scheduled':
      return { text: `Snapshots: ${scheduleText(event.schedule)}` };
    case 'snapshot.ordered':
      return minor('A snapshot was ordered');
    case 'snapshot.saved':
      return { text: 'A snapshot was saved', detail: `${event.snapshot.id}, ${bytes(event.snapshot.bytes)}` };
    case 'snapshot.downloaded':
      return { text: `Snapshot ${event.snapshot} was downloaded`, by };
    case 'snapshot.deleted':
      return { text: `Snapshot ${event.snapshot} was deleted`, by };
    case 'set-aside.deletion-ordered':
      return {
        text: `Delete set-aside data on ${event.host}`,
        by,
        detail: `${bytes(event.bytes)} of the member ${event.member}`,
        mark: 'asked',
      };
    case 'snapshot.called-off':
      return minor('The snapshot was called off');

    case 'restore.requested':
      return { text: `${count(event.founders.length, 'new member')} will take over` };
    case 'restore.seeded':
      return { text: `They start from snapshot ${event.seed.snapshot.id}` };
    case 'restore.called-off':
      return { text: 'The restore was called off' };

    case 'rollout.started': {
      const { kind, version } = event.rollout;
      return version
        ? { text: `Members move to etcd ${version}` }
        : minor(`The ${kind} goes through the members`);
    }
    case 'rollout.amended': {
      const options = [event.allowDowntime && 'allows downtime', event.compact && 'compacts'];
      return { text: `The rollout now ${list(options.filter((it) => typeof it === 'string'))}` };
    }
    case 'rollout.advanced':
      return minor(`${event.host} has had its turn`);
    case 'rollout.reverted':
      return { text: `${event.host} goes back to how it ran before`, detail: event.reason?.message };
    case 'rollout.ended':
      return minor(`The rollout is ${event.outcome}`);

    case 'step.opened': {
      const { action } = event.step;
      return minor(`Step: ${isKnownStep(action) ? describeStep(action) : `${action.kind} ${action.host}`}`);
    }
    case 'step.closed':
      return minor(`The step is ${event.outcome}`);
    default:
      return unknownLine(event);
  }
}
