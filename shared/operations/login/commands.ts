import * as z from 'zod';
import { ROOT_USER } from '../../contracts/certificates.ts';
import { commonFields } from '../../contracts/commands.ts';
import { type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { type EncryptedLogin, Password, UserName } from '../../contracts/login.ts';
import { checkCapabilities } from '../../domain/engine/capabilities.ts';
import {
  answerRepeat,
  type CommandOrigin,
  type Outcome,
  openOperation,
} from '../../domain/engine/open-operation.ts';
import type { DecisionContext, OperationRequest } from '../../domain/engine/request.ts';
import { unknownCluster } from '../../domain/engine/unknown-names.ts';
import { checkHalt } from '../../domain/health/halt.ts';
import type { Cluster } from '../../domain/model/state.ts';

/** Stores a cluster's login to etcd's own auth, or removes it if `login` is undefined. */
export function setLogin(
  name: string,
  login: EncryptedLogin | undefined,
  origin: CommandOrigin,
  context: DecisionContext,
): Outcome | Refusal {
  const { input, secret } = context;
  const cluster = input.fleet.clusters.get(name);
  const repeat = answerRepeat(cluster, origin.command);
  if (repeat) return repeat;
  const halt = cluster && checkHalt(cluster, input);
  if (halt) return refuse(halt);
  if (!cluster || cluster.destroyed) return unknownCluster(name, input);

  const { pki } = cluster.spec;
  if (login && pki && pki.secret !== secret && pki.secret !== context.retiring) {
    return refuse({
      code: 'wrong-secret',
      message: `${name} was formed under the secret ${pki.secret}, and the server that answered has the secret ${secret}`,
      hint: 'Give every server the --secret-file that the cluster was formed under.',
    });
  }
  const hosts = cluster.members.map(({ host }) => host);
  const outdated = login && checkCapabilities('etcd-login', hosts, input);
  if (outdated) return refuse(outdated);
  const event: ClusterEvent = login ? { type: 'login.set', login } : { type: 'login.removed' };
  const events = login?.id === cluster.spec.login?.id ? [] : [event];
  const request: OperationRequest = { ok: true, events, goals: [] };
  return openOperation(name, cluster, request, origin, { duringRestore: 'refused' }, context);
}

export const loginSetCommand = {
  summary: 'Give Quorate a login to etcd’s own auth, or replace it',
  body: z.strictObject({ ...commonFields, user: UserName.default(ROOT_USER), password: Password }),
};

export const loginReencryptCommand = {
  summary: 'Encrypt that login with the current secret, as a rotation of the secret does',
  body: z.strictObject(commonFields),
};

export const loginRemoveCommand = {
  summary: 'Forget that login',
  body: z.strictObject(commonFields),
};

export const forgetLogin = ({ spec }: Cluster): ClusterEvent[] =>
  spec.login ? [{ type: 'login.removed' }] : [];
