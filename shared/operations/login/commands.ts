import { type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import type { EncryptedLogin } from '../../contracts/login.ts';
import { lacking } from '../../domain/engine/capabilities.ts';
import { type Origin, type Outcome, open, repeatOf } from '../../domain/engine/open-operation.ts';
import { type Context, unknownCluster } from '../../domain/engine/request.ts';
import { haltOf } from '../../domain/health/halt.ts';

/** Gives a cluster a login to etcd's own auth, or with none takes its login away. */
export function setLogin(
  name: string,
  login: EncryptedLogin | undefined,
  origin: Origin,
  context: Context,
): Outcome | Refusal {
  const { world, secret } = context;
  const cluster = world.fleet.clusters.get(name);
  const repeat = repeatOf(cluster, origin.command);
  if (repeat) return repeat;
  const halt = cluster && haltOf(cluster, world);
  if (halt) return refuse(halt);
  if (!cluster || cluster.destroyed) return unknownCluster(name, world);

  const { pki } = cluster.spec;
  if (login && pki && pki.secret !== secret) {
    return refuse({
      code: 'wrong-secret',
      message: `${name} was formed under the secret ${pki.secret}, and the server that answered has the secret ${secret}`,
      hint: 'Give every server the --secret-file that the cluster was formed under.',
    });
  }
  const hosts = cluster.members.map(({ host }) => host);
  const outdated = login && lacking('etcd-login', hosts, world);
  if (outdated) return refuse(outdated);
  const event: ClusterEvent = login ? { type: 'login.set', login } : { type: 'login.removed' };
  const events = login?.id === cluster.spec.login?.id ? [] : [event];
  return open(name, cluster, { ok: true, events, goals: [] }, origin, context);
}
