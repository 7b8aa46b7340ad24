import { MAX_TTL_MS } from '../../contracts/certificates.ts';
import type { ClusterEvent, Decision } from '../../contracts/events.ts';
import { withUnlisted } from './issued.ts';
import { memberTrust } from './pki.ts';
import type { Cluster, Departed, Member } from './state.ts';

export const newMember = (
  { member, host }: { member: string; host: string },
  clusterIncarnation: string,
): Member => ({
  incarnation: member,
  clusterIncarnation,
  host,
  witness: false,
  operation: undefined,
  role: 'none',
  formerUrls: [],
  founder: false,
  addSent: false,
  promoteSent: false,
  removeSent: false,
  evictions: 0,
  stage: 'pending',
  hasStarted: false,
  hasVoted: false,
  history: [],
});

type FirstEvent<T extends ClusterEvent['type']> = Extract<ClusterEvent, { type: T }>;

/** A new cluster inherits the departed members, operations and recent decisions of an earlier cluster of its name. */
const requestedCluster = (
  previous: Cluster | undefined,
  decision: Decision,
  { spec, seed }: Pick<FirstEvent<'cluster.requested'>, 'spec' | 'seed'>,
): Cluster => ({
  departed: [],
  open: [],
  finished: [],
  idempotencyRecords: [],
  recentDecisions: [],
  ...previous,
  name: decision.cluster,
  incarnation: decision.incarnation,
  spec,
  seq: 0,
  decisions: 0,
  membershipGeneration: 0,
  bootstrap: undefined,
  seed,
  successor: undefined,
  rollout: undefined,
  orders: [],
  members: [],
  certificates: [],
  issued: [],
  unlisted: [],
  downloads: [],
  trustGiven: [],
  revokedKeys: [],
  step: undefined,
  newer: undefined,
  paused: false,
  destroyed: false,
  released: false,
  health: 'forming',
  autopilot: { acts: [], replaced: [] },
});

function adoptedCluster(
  previous: Cluster | undefined,
  decision: Decision,
  event: FirstEvent<'cluster.adopted'>,
): Cluster {
  const { generation } = event;
  const ref = { id: decision.id, generation };
  const members = event.members.map(({ member, learner, halted, launch, fallback, ...listed }): Member => {
    const logged = previous?.members.find(({ incarnation }) => incarnation === member);
    return {
      ...(logged ?? newMember({ member, host: listed.host }, event.incarnation)),
      ...listed,
      ...(launch !== undefined && { launch: launch ?? undefined, fallback }),
      hasStarted: listed.hasStarted || (logged?.hasStarted ?? false),
      role: learner ? 'learner' : 'voter',
      unwantedSince: undefined,
      removeSent: false,
      drain: halted ? { halted, allowDowntime: false } : undefined,
    };
  });
  const strays = event.strays.map(
    ({ placement, id, incarnation, ...stray }): Departed => ({
      ...newMember(stray, incarnation),
      ...{ placement, id, addSent: true, decision: ref, unannounced: false, wasUp: false, retired: false },
    }),
  );
  const ended = [...(previous?.ended ?? []), ...(event.ended ?? [])];
  const named = [...members, ...strays].map(({ incarnation }) => incarnation);
  // Agents may hold assignments from the lost history that are newer than the orders to retire, so those are issued
  // again.
  const departed = (previous?.departed ?? []).flatMap((it) =>
    named.includes(it.incarnation) ? [] : { ...it, decision: ref },
  );
  const logged = previous?.incarnation === event.incarnation ? previous : undefined;
  const { pki } = event.spec;
  const adopted: Cluster = {
    ...requestedCluster(previous, decision, event),
    // The hosts may hold the files of revisions that the log has lost, so all of them fetch theirs again.
    spec: { ...event.spec, pki: pki && { ...pki, revision: generation } },
    adoption: { id: decision.id, leap: generation - decision.number },
    recentDecisions: [],
    membershipGeneration: generation,
    bootstrap: event.bootstrap,
    seed: event.bootstrap?.seed,
    certificates: logged?.certificates ?? [],
    issued: logged?.issued ?? [],
    unlisted: logged?.unlisted ?? [],
    downloads: logged?.downloads ?? [],
    autopilot: logged?.autopilot ?? { acts: [], replaced: [] },
    members,
    departed: [...departed, ...strays],
    ended: [...new Map(ended.map((it) => [it.incarnation, it])).values()],
    health: 'unknown',
  };
  // Whatever the log has lost may have included certificates, of any lifetime.
  const expiresAt = new Date(Date.parse(decision.at) + MAX_TTL_MS).toISOString();
  return withUnlisted(
    adopted,
    (pki ? memberTrust(pki) : []).map(({ clientCa }) => ({ ca: clientCa, expiresAt, seq: 0 })),
  );
}

/**
 * Returns the state to which a decision's events apply, or undefined if the decision does not follow from `previous`.
 */
export function startingPoint(previous: Cluster | undefined, decision: Decision): Cluster | undefined {
  if (decision.number !== (previous?.decisions ?? 0) + 1) return undefined;
  const [first] = decision.events;
  if (first?.type === 'cluster.adopted') return adoptedCluster(previous, decision, first);
  if (first?.type === 'cluster.requested')
    return previous && !previous.destroyed ? undefined : requestedCluster(previous, decision, first);
  return previous?.incarnation === decision.incarnation ? previous : undefined;
}
