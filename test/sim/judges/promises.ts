import { TIMING } from '../../../shared/contracts/timing.ts';
import type { Moment } from '../fakes/raft.ts';
import type { Damage } from '../faults.ts';
import type { Operator } from '../operator.ts';
import type { World } from '../world.ts';
import { findGroup, momentsSince, readDecisions } from './truth.ts';

type Span = Moment & { until: number };

/** Returns whether the log had no operation open on a cluster at some time in a span. */
function wasIdle(world: World, cluster: string, { at, until }: Span, from: number) {
  let open = 0;
  for (const decision of readDecisions(world, cluster)) {
    if (decision.at > until) break;
    if (open === 0 && decision.at >= Math.max(at, from)) return true;
    for (const { type } of decision.events)
      open += type === 'operation.opened' ? 1 : -Number(type.startsWith('operation.'));
  }
  return open === 0;
}

function holds(condition: string, span: Span, idle: () => boolean) {
  const { members, inTouch } = span;
  const voters = members.filter(({ learner }) => !learner);
  const [key, value] = condition.split('=');
  const host = key.split('/')[1];
  if (value === 'voter') return voters.some(({ name, id }) => name === host && inTouch.includes(id));
  if (value === 'removed') return !members.some(({ name }) => name === host);
  return {
    available: () => inTouch.length > 0,
    healthy: () => voters.length === members.length && voters.every(({ id }) => inTouch.includes(id)),
    settled: () => voters.length === members.length && idle(),
    voters: () => voters.length === Number(value),
    members: () => members.length === Number(value),
    hosts: () =>
      voters.length === members.length &&
      `${voters.map(({ name }) => name).sort()}` === `${value.split(',').sort()}`,
  }[key]();
}

/** Checks that callers are told the truth when a gate passes, when an operation is done, and when one fails. */
export function judgePromises(world: World, operator: Operator, damage: Damage) {
  /** Finds the etcd cluster that an operation ran on. Several clusters may have been formed under one name. */
  const groupFor = (cluster: string, operation: string) => {
    const decisions = readDecisions(world, cluster);
    const incarnation = decisions.find((decision) => decision.operation === operation)?.incarnation;
    return findGroup(world, incarnation);
  };
  const cancelled = new Set<string>();
  /** The members that really could not start, by cluster and host. */
  const failedOn = new Set<string>();
  world.watchers.push({
    exited: ({ name }, { assignment }, { code }) => code > 0 && failedOn.add(`${assignment.cluster} ${name}`),
    unfit: ({ name }, { cluster }) => failedOn.add(`${cluster} ${name}`),
  });

  operator.watchers.push({
    sending: ({ target, verb }) => verb === 'cancel' && cancelled.add(target),
    passed(cluster, conditions, askedAt, view) {
      const idle = (span: Span) => () =>
        damage.logLostAt !== undefined || wasIdle(world, cluster, span, askedAt);
      const spans = momentsSince(world.network.groups.get(view.clusterId), askedAt);
      if (spans.some((span) => conditions.every((condition) => holds(condition, span, idle(span))))) return;
      world.violate(
        'a gate passes only if its conditions held together',
        `${cluster}: ${conditions.join(' ')}`,
      );
    },
    done({ target, verb, body, sentAt }, { operation }) {
      if (damage.logLostAt !== undefined) return;
      const spans = momentsSince(groupFor(target, operation), sentAt);
      const joined =
        { form: body.hosts, add: body.hosts, members: body.hosts, replace: [body.new] }[verb] ?? [];
      // A member that etcd has not been told of leaves, or is rebuilt, with no trace in its list.
      const unlisted = spans[0]?.at > sentAt;
      const left = (!unlisted && { remove: body.hosts, replace: [body.old] }[verb]) || [];
      const untrue = [
        ...joined.filter(
          (host) =>
            !spans.some(({ members }) =>
              members.some(({ name, learner, clientUrl }) => name === host && !learner && clientUrl),
            ),
        ),
        ...left.filter(
          (host) =>
            spans.length > 0 && !spans.some((span) => holds(`member/${host}=removed`, span, () => true)),
        ),
      ];
      if (untrue.length > 0)
        world.violate('done means done', `${verb} ${target} ended, and did not hold for ${untrue}`);
    },
    failed({ target, verb, body, sentAt }, { code, message }) {
      const opened = readDecisions(world, target).flatMap(({ events }) =>
        events.filter(({ type }) => type === 'operation.opened'),
      );
      const since = readDecisions(world, target).filter(({ at }) => at >= sentAt);
      const hasHappened = (type: string) => since.some(({ events }) => events.some((it) => it.type === type));
      const isAbout = (hadCause: (host: string) => boolean) =>
        since.some(({ events }) =>
          events.some(({ reason }) => reason?.message === message && hadCause(reason.host)),
        );
      const isTrue = {
        superseded: () =>
          world.hosts.has(target) ||
          opened.some(({ operation }) => message.includes(operation)) ||
          ['cluster.restored', 'cluster.adopted'].some(hasHappened) ||
          (verb === 'move-leader' &&
            (opened.filter(({ kind }) => kind === verb).length > 1 ||
              ['membership.unwanted', 'membership.drained'].some(hasHappened))),
        'member-down': () =>
          [...world.network.groups.values()].some((group) =>
            momentsSince(group, sentAt - TIMING.silenceMs).some(({ members, inTouch }) =>
              members.some(({ name, id }) => name === body.to && !inTouch.includes(id)),
            ),
          ),
        cancelled: () => cancelled.has(target),
        'rollout-failed': () => isAbout((host) => failedOn.has(`${target} ${host}`)),
        'takeover-failed': () =>
          isAbout(
            (host) => failedOn.has(`${target} ${host}`) || /config-changed|volume-missing/.test(message),
          ),
        'version-mismatch': () => isAbout((host) => world.hosts.get(host).programs.wasReplaced),
        'has-quorum': () =>
          momentsSince(findGroup(world, body.confirm as string), sentAt).some(
            ({ inTouch }) => inTouch.length > 0,
          ),
        'no-survivor': () => isAbout((host) => damage.hosts.has(host)),
        'hosts-changed': () => isAbout((host) => damage.hosts.has(host)),
        'still-full': () => [...world.network.groups.values()].some(({ data }) => data.wasFilled),
      }[code];
      if (isTrue?.() || damage.logLostAt !== undefined) return;
      world.violate('an operation has no budget', `${verb} ${target} ended with ${code}`);
    },
  });
}
