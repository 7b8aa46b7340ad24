import { backendQuotaBytes } from '../../contracts/settings.ts';
import type { Endpoint } from '../../etcd/client.ts';
import type { Attempt, Execute, StepContext } from '../../execution/context.ts';
import { peerEndpoints } from '../../execution/endpoints.ts';
import { agentAtWork, RETRIED, waitForOwnEtcd } from '../../execution/errors.ts';
import { stillFull } from './reasons.ts';

/**
 * The alarm is cleared only below this share of the quota. Nearer to the quota, the next writes would raise it again.
 */
const MOST_OF_QUOTA = 0.95;

async function clearNoSpace(
  self: Endpoint,
  { etcd, own, assignment, stillOpen }: StepContext,
): Promise<Attempt> {
  await etcd.read(self);
  const alarms = (await etcd.status(self)).alarms.filter(({ kind }) => kind === 'NOSPACE');
  if (alarms.length === 0) {
    await own.probeStatus();
    return { state: 'outage', reason: agentAtWork(self.host, 'has seen the NOSPACE alarm go') };
  }
  const sizes = await Promise.all(
    peerEndpoints(assignment).map(async (peer) => ({ ...peer, ...(await etcd.status(peer)) })),
  );
  const quota = backendQuotaBytes(assignment.spec.settings);
  const full = sizes.find(({ dbBytes }) => dbBytes > quota * MOST_OF_QUOTA);
  if (full)
    return { state: 'blocked', reason: stillFull(assignment.cluster, full.host, full.dbBytes, quota) };
  for (const { memberId } of alarms) if (stillOpen()) await etcd.disarm(self, memberId);
  return { state: 'again' };
}

async function clearCorrupt(self: Endpoint, { etcd, own, stillOpen }: StepContext): Promise<Attempt> {
  const { allAgree, failure } = await own.compareData();
  const { alarms } = await etcd.status(self);
  for (const { kind, memberId } of alarms)
    if (allAgree && kind === 'CORRUPT' && stillOpen()) await etcd.disarm(self, memberId, kind);
  await own.probeStatus();
  const message = allAgree
    ? `the agent on ${self.host} has cleared the CORRUPT alarm`
    : `the CORRUPT alarm stays until every voter has shown the same data (${failure ?? 'they differ'})`;
  return { state: 'outage', reason: { code: 'step-running', host: self.host, message, hint: RETRIED } };
}

/** This is never `done`, because etcd may raise the alarm again. The controller closes the step once it sees none. */
export const executeDisarm: Execute<'disarm'> = async (action, context) => {
  const self = context.own.endpoint();
  if (!self) return waitForOwnEtcd(action, context.own);
  return action.alarm === 'CORRUPT' ? clearCorrupt(self, context) : clearNoSpace(self, context);
};
