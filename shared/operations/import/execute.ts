// A step only begins a change of hands. The agent stores that it has begun, and finishes it with or without the step.

import type { Action } from '../../contracts/steps.ts';
import type { Attempt, Execute, StepContext } from '../../execution/context.ts';
import { agentAtWork, waitForOwnEtcd } from '../../execution/errors.ts';
import { makeSafeToStop } from '../../execution/guarded-call.ts';

async function begin(
  action: Action,
  context: StepContext,
  custody: 'stopping' | 'returning',
): Promise<Attempt> {
  const safety = await makeSafeToStop(action, context);
  if (safety.state !== 'done') return safety;
  await context.own.handover.begin(custody, context.stillOpen);
  return { state: 'again' };
}

export const executeTakeOver: Execute<'take-over'> = async (action, context) => {
  const { own } = context;
  const { custody, failure } = own.handover.state();
  if (custody === 'agent') return { state: 'done' };
  if (failure) return { state: 'blocked', reason: failure };
  if (custody === 'stopping')
    return { state: 'waiting', reason: own.reason() ?? agentAtWork(action.host, 'is stopping the old etcd') };
  if (custody !== 'old') return waitForOwnEtcd(action, own);
  const obstacle = (await own.handover.prepare()) ?? (await own.checkCertificates());
  return obstacle ? { state: 'outage', reason: obstacle } : begin(action, context, 'stopping');
};

export const executeHandBack: Execute<'hand-back'> = async (action, context) => {
  const { own } = context;
  const { custody } = own.handover.state();
  if (custody === 'old') return { state: 'done' };
  if (custody !== 'agent') return waitForOwnEtcd(action, own);
  const obstacle = await own.handover.checkControl();
  return obstacle ? { state: 'outage', reason: obstacle } : begin(action, context, 'returning');
};
