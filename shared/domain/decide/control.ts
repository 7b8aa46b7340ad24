import type { Body } from '../../contracts/commands.ts';
import { type Refusal, refuse } from '../../contracts/errors.ts';
import { quote } from '../../contracts/parse.ts';
import { type Cluster, type Member, refOf } from '../state.ts';
import type { Request } from './request.ts';

export const setPaused = (cluster: Cluster, paused: boolean): Request => ({
  ok: true,
  events: cluster.paused === paused ? [] : [{ type: paused ? 'cluster.paused' : 'cluster.resumed' }],
  goals: [],
});

export function destroy(cluster: Cluster, { confirm }: Body<'destroy'>): Request | Refusal {
  if (confirm !== cluster.incarnation) {
    return refuse({
      code: 'wrong-incarnation',
      message: `confirm: ${quote(confirm)} is not the incarnation of ${cluster.name}`,
      hint: 'The name may now belong to another cluster. Read "incarnation" from its view, and make sure that it is the one.',
    });
  }
  const members = cluster.destroyed ? cluster.departed.filter(({ retired }) => !retired) : cluster.members;
  return {
    ok: true,
    events: cluster.destroyed ? [] : [{ type: 'cluster.destroyed' }],
    goals: members.map((member) => ({ until: 'gone', ...refOf(member) })),
  };
}

/** An add that has been sent can land at any moment. */
const mayBeListed = ({ role, proposed }: Member): boolean => role !== 'none' || proposed;

/** The part of `drain HOST` that falls to one cluster. */
export function drain(cluster: Cluster, host: string, allowDowntime: boolean): Request {
  const members = cluster.members.filter((member) => member.host === host && mayBeListed(member));
  const due = members.filter(({ drain }) => !drain || (allowDowntime && !drain.allowDowntime));
  return {
    ok: true,
    events: due.map((member) => ({ type: 'membership.drained', ...refOf(member), allowDowntime })),
    goals: members.length > 0 ? [{ until: 'stopped', host }] : [],
  };
}

/** The part of `undrain HOST` that falls to one cluster. */
export function undrain(cluster: Cluster, host: string): Request {
  const members = cluster.members.filter((member) => member.host === host && mayBeListed(member));
  return {
    ok: true,
    events: members
      .filter(({ drain }) => drain)
      .map((member) => ({ type: 'membership.undrained', ...refOf(member) })),
    goals: members.some(({ unwantedSince }) => unwantedSince === undefined)
      ? [{ until: 'serving', host }]
      : [],
  };
}
