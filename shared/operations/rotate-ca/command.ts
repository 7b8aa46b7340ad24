import * as z from 'zod';
import { AllowDowntime, commonFields } from '../../contracts/commands.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { caFields, type Pki, type Rotation } from '../../contracts/pki.ts';
import type { DecisionContext, OperationRequest } from '../../domain/engine/request.ts';
import { assess } from '../../domain/health/assess.ts';
import { isValidAt } from '../../domain/model/issued.ts';
import { firstExpiry, newestAuthorities } from '../../domain/model/pki.ts';
import type { Cluster } from '../../domain/model/state.ts';
import { notFormed } from '../../reasons/clusters.ts';
import { checkSecret, explainNoCa } from '../certificates/signing.ts';
import { defineOperation } from '../command-definition.ts';
import { checkCanReloadAll } from '../reload-tls/plan.ts';
import { hasCertificateAndKey, NEEDS_BOTH, newAuthorities, suppliedCaWarnings } from './authorities.ts';
import { caExpiring, followsRotation, hasSuppliedCa, rotationRunning, transientsEnd } from './reasons.ts';

const RotateCaBody = z
  .strictObject({
    ...commonFields,
    ...caFields,
    /** Keeps a supplied CA, and replaces only the peer CA and the members' keys. */
    keepCa: z.boolean().default(false),
    /** Replaces a supplied CA with one that Quorate makes. */
    generateCa: z.boolean().default(false),
    /** Stops trusting the CAs that an earlier `trustCa` has added. They are otherwise kept. */
    dropTrustCa: z.boolean().default(false),
    /** Waits for no application and no absent host. */
    force: z.boolean().default(false),
    allowDowntime: AllowDowntime,
  })
  .refine(hasCertificateAndKey, NEEDS_BOTH)
  .refine(({ caCert, keepCa, generateCa }) => [caCert, keepCa, generateCa].filter(Boolean).length < 2, {
    path: ['caCert'],
    error: 'give only one of "caCert", "keepCa" and "generateCa"',
  });
type RotateCaBody = z.output<typeof RotateCaBody>;

function warnOfTransients({ name, issued }: Cluster, pki: Pki, now: Date): Reason[] {
  const holders = issued.filter(
    (it) => it.use === 'transient' && it.ca === pki.clientCa && isValidAt(it, now),
  );
  return holders.length > 0 ? [transientsEnd(name, [...new Set(holders.map((it) => it.by ?? it.name))])] : [];
}

/** A repeat follows the open rotation, and can only make it wait for less. */
function follow(
  cluster: Cluster,
  pki: Pki,
  rotation: Rotation,
  body: RotateCaBody,
  { cas, input }: DecisionContext,
): OperationRequest | Refusal {
  const next = newestAuthorities(pki);
  const differs =
    (cas?.supplied && cas.supplied.chain !== next.supplied?.chain) ||
    (cas?.clientTrust && cas.clientTrust !== next.clientTrust) ||
    (body.caTtlMs && body.caTtlMs !== next.caTtlMs) ||
    (body.generateCa && next.supplied) ||
    (body.dropTrustCa && !cas?.clientTrust && next.clientTrust);
  if (differs) return refuse(rotationRunning(cluster.name));
  const options = {
    automatic: false,
    force: rotation.force || body.force,
    allowDowntime: rotation.allowDowntime || body.allowDowntime,
  };
  const isAmended =
    rotation.automatic ||
    options.force !== rotation.force ||
    options.allowDowntime !== rotation.allowDowntime;
  const events: ClusterEvent[] = isAmended ? [{ type: 'ca.rotation-amended', ...options }] : [];
  const warnings = rotation.automatic
    ? [followsRotation(cluster.name), ...warnOfTransients(cluster, pki, input.wall)]
    : [];
  return { ok: true, events, goals: [{ until: 'ca-rotated', task: rotation.id }], warnings };
}

function start(
  cluster: Cluster,
  pki: Pki,
  body: RotateCaBody,
  context: DecisionContext,
): OperationRequest | Refusal {
  const { name } = cluster;
  const { input, newId, cas = {} } = context;
  const { force, allowDowntime } = body;
  if (pki.supplied && !cas.supplied && !body.generateCa) return refuse(hasSuppliedCa(name));
  // Nothing works under a CA that has expired, so there is nothing to carry over, and no member to be spared.
  const expiresAt = firstExpiry(pki);
  const hasExpired = expiresAt !== undefined && !isValidAt({ expiresAt }, input.wall);
  if (hasExpired && !allowDowntime) return refuse(caExpiring(name, expiresAt, true, Boolean(pki.supplied)));
  const risk = checkCanReloadAll(assess(cluster, input), allowDowntime);
  if (risk) return refuse(risk);
  const clientTrust = cas.clientTrust ?? (body.dropTrustCa ? undefined : pki.clientTrust);
  const next = newAuthorities({ ...cas, clientTrust }, body.caTtlMs ?? pki.caTtlMs, context);
  const rotation = newId();
  const phase = hasExpired ? 'drop' : 'trust';
  return {
    ok: true,
    events: [
      {
        type: 'ca.rotation-started',
        rotation,
        next,
        ...(cas.clientTrust && { trustGiven: true }),
        phase,
        automatic: false,
        force,
        allowDowntime,
      },
    ],
    goals: [{ until: 'ca-rotated', task: rotation }],
    warnings: [
      ...suppliedCaWarnings(cas),
      ...(next.clientCa === pki.clientCa ? [] : warnOfTransients(cluster, pki, input.wall)),
    ],
  };
}

export const certRotateCaCommand = defineOperation({
  summary: 'Replace the CAs and the members’ keys, with no downtime',
  body: RotateCaBody,
  duringRestore: 'refused',
  cas: (body) => body,
  decide(cluster, body, context) {
    const { pki } = cluster.spec;
    if (!pki) return refuse(explainNoCa(cluster));
    if (!cluster.bootstrap) return refuse(notFormed(cluster.name));
    const objection = pki.tlsSwitch ? rotationRunning(cluster.name) : checkSecret(cluster.name, pki, context);
    if (objection) return refuse(objection);
    return pki.rotation
      ? follow(cluster, pki, pki.rotation, body, context)
      : start(cluster, pki, body, context);
  },
});
