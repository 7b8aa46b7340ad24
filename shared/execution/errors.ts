import type { Reason } from '../contracts/errors.ts';
import type { Action } from '../contracts/steps.ts';
import { EtcdError, orError } from '../etcd/client.ts';
import { describeStep } from '../operations/steps.ts';
import type { ReasonCode } from '../reasons/catalogue/index.ts';
import { BY_ITSELF } from '../runtime/words.ts';
import type { Attempt, OwnMember } from './context.ts';

export const RETRIED = 'This is tried again for as long as it takes.';

const onceConnected = (action: Action): string =>
  `etcd will ${describeStep(action)} once its voters have been connected for 5 s`;

export const waitForSettling = (action: Action): Attempt => ({
  state: 'waiting',
  reason: { code: 'etcd-settling', host: action.host, message: onceConnected(action), hint: RETRIED },
});

/** The refusals from etcd that end by themselves. Only their text identifies them. */
const TRANSIENT: [RegExp, code: ReasonCode, (action: Action) => string][] = [
  [/unhealthy cluster/, 'etcd-settling', onceConnected],
  [
    /not enough started members/,
    'etcd-settling',
    (action) => `etcd will ${describeStep(action)} once enough of its members have started`,
  ],
  [
    /in sync with leader/,
    'catching-up',
    ({ host }) => `etcd will promote ${host} once it has caught up with the leader`,
  ],
];

/** The errors that the same call would get for ever. */
const FINAL = /URLs are invalid|unknown (method|service)/i;

function explainError(error: EtcdError, action: Action): Attempt {
  const { host } = action;
  if (error.kind === 'denied') {
    const message = `the agent logs in to etcd, in order to ${describeStep(action)}`;
    return {
      state: 'outage',
      reason: error.reason ?? { code: 'step-running', host, message, hint: RETRIED },
    };
  }
  const transient = TRANSIENT.find(([pattern]) => pattern.test(error.message));
  if (transient)
    return {
      state: 'waiting',
      reason: { code: transient[1], host, message: transient[2](action), hint: RETRIED },
    };
  if (FINAL.test(error.message)) {
    const message = `etcd refuses to ${describeStep(action)}: ${error.message}`;
    const hint = 'Asking again would not help. Remove the cause, then pause and resume the cluster.';
    return { state: 'blocked', reason: { code: 'etcd-refused', host, message, hint } };
  }
  const message = `the call to ${describeStep(action)} has not gone through yet: ${error.message}`;
  return { state: 'outage', reason: { code: 'etcd-call-failed', host, message, hint: RETRIED } };
}

/** Turns an error from etcd into the outcome of the attempt. */
export async function explainErrors(action: Action, work: Promise<Attempt>): Promise<Attempt> {
  const result = await orError(work);
  return result instanceof EtcdError ? explainError(result, action) : result;
}

export const agentAtWork = (host: string, what: string): Reason => ({
  code: 'step-running',
  host,
  message: `the agent on ${host} ${what}`,
  hint: BY_ITSELF,
});

/** The outcome of a step that needs the executing agent's own etcd while that is not running. */
export const waitForOwnEtcd = ({ host }: Action, own: OwnMember): Attempt => ({
  state: 'waiting',
  reason: own.reason() ?? agentAtWork(host, 'is starting its etcd'),
});
