// The checks that come before anything is signed for a cluster.

import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import { lacksCaKey } from '../../contracts/import.ts';
import type { Pki } from '../../contracts/pki.ts';
import type { DecisionContext } from '../../domain/engine/request.ts';
import { unknownCluster } from '../../domain/engine/unknown-names.ts';
import { memberTrust } from '../../domain/model/pki.ts';
import { type Cluster, wantedHosts } from '../../domain/model/state.ts';
import { logNewer } from '../../reasons/log.ts';
import { caKeyMissing } from '../import/reasons.ts';
import { KEY_REVOKED, tlsOff, wrongSecret } from './reasons.ts';

/** Returns why this controller cannot use a cluster's CAs. */
export function checkSecret(
  cluster: string,
  pki: Pki,
  { secret, retiring }: DecisionContext,
): Reason | undefined {
  const other = memberTrust(pki).find((it) => it.secret !== secret && it.secret !== retiring);
  return other && wrongSecret(cluster, other.secret, secret);
}

/** Says why a cluster has no CA that Quorate can sign with. */
export const explainNoCa = (cluster: Cluster): Reason =>
  lacksCaKey(cluster.spec) ? caKeyMissing(cluster.name, wantedHosts(cluster)) : tlsOff(cluster.name);

/** Returns the cluster, if this controller can sign for it. */
export function checkCanSign(
  name: string,
  context: DecisionContext,
): { ok: true; cluster: Cluster; pki: Pki } | Refusal {
  const cluster = context.input.fleet.clusters.get(name);
  if (!cluster || cluster.destroyed) return unknownCluster(name, context.input);
  const { pki } = cluster.spec;
  if (!pki) return refuse(explainNoCa(cluster));
  // An entry from a later release may have revoked a key, or replaced a CA.
  const objection = cluster.newer
    ? logNewer(name, cluster.newer.version, cluster.newer.seq)
    : checkSecret(name, pki, context);
  return objection ? refuse(objection) : { ok: true, cluster, pki };
}

/** Whoever has a revoked certificate's key could use any new certificate for that key. */
export const checkKey = (key: string, { revokedKeys, spec }: Cluster): Reason | undefined =>
  revokedKeys.includes(key) || spec.pki?.revoked?.some((it) => it.key === key) ? KEY_REVOKED : undefined;
