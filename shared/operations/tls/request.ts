// The part of `restart` that turns TLS on, or changes the names in the members' certificates.

import * as z from 'zod';
import { Address } from '../../contracts/address.ts';
import { YEAR_MS } from '../../contracts/certificates.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { lacksCaKey } from '../../contracts/import.ts';
import { LIMITS } from '../../contracts/limits.ts';
import { quote } from '../../contracts/parse.ts';
import type { Goal } from '../../contracts/steps.ts';
import { checkCapabilities } from '../../domain/engine/capabilities.ts';
import type { DecisionContext, OperationRequest } from '../../domain/engine/request.ts';
import type { Assessment } from '../../domain/health/assessment.ts';
import { wantedHosts } from '../../domain/model/state.ts';
import { notFormed } from '../../reasons/clusters.ts';
import { listKnown } from '../../reasons/known-names.ts';
import { explainNoCa } from '../certificates/signing.ts';
import { checkCanReloadAll } from '../reload-tls/plan.ts';
import { newAuthorities } from '../rotate-ca/authorities.ts';
import { clientsNeedCertificates } from './reasons.ts';

export const Sans = z.array(z.unknown()).max(LIMITS.sans).pipe(z.array(Address));

export const tlsFields = {
  /** Turns TLS on. It cannot be turned off again. */
  tls: z.literal('on').optional(),
  /** Names to add to the certificates of the client ports, and names to take out of them. */
  san: Sans.optional(),
  removeSan: Sans.optional(),
};
type TlsChange = z.output<z.ZodObject<typeof tlsFields>> & { allowDowntime: boolean };

export const changesTls = ({ tls, san, removeSan }: TlsChange): boolean =>
  Boolean(tls || san?.length || removeSan?.length);

const invalid = (message: string): Reason => ({
  code: 'invalid-request',
  message,
  hint: 'Correct it and try again. Nothing was changed.',
});

function changeNames(has: string[], { san = [], removeSan = [] }: TlsChange): string[] | Reason {
  const both = removeSan.find((name) => san.includes(name));
  if (both !== undefined) return invalid(`removeSan: ${quote(both)} is also to be added`);
  const unknown = removeSan.find((name) => !has.includes(name));
  if (unknown !== undefined)
    return invalid(`removeSan: ${quote(unknown)} is not among the names (${listKnown('name', has)})`);
  const names = [...new Set([...has, ...san])].filter((name) => !removeSan.includes(name)).sort();
  return names.length > LIMITS.sans
    ? invalid(`san: that would make ${names.length} names, and the limit is ${LIMITS.sans}`)
    : names;
}

function startSwitch(
  sans: string[],
  allowDowntime: boolean,
  assessment: Assessment,
  context: DecisionContext,
): OperationRequest | Refusal {
  const { name, bootstrap } = assessment.cluster;
  const objection = bootstrap ? checkCanReloadAll(assessment, allowDowntime) : notFormed(name);
  if (objection) return refuse(objection);
  const pki = { ...newAuthorities({}, undefined, context), sans, ttlMs: YEAR_MS };
  const task = context.newId();
  return {
    ok: true,
    events: [{ type: 'tls.switch-started', switch: task, pki, allowDowntime }],
    goals: [{ until: 'tls-on', task }],
    warnings: [clientsNeedCertificates(name)],
  };
}

/** etcd rereads its certificates for each connection, so new names need no restart. */
export function requestTlsChange(
  body: TlsChange,
  assessment: Assessment,
  context: DecisionContext,
): OperationRequest | Refusal {
  const { cluster, input } = assessment;
  const { pki } = cluster.spec;
  const { allowDowntime } = body;
  if (!pki && (!body.tls || lacksCaKey(cluster.spec))) return refuse(explainNoCa(cluster));
  const sans = changeNames(pki?.sans ?? [], body);
  if (!Array.isArray(sans)) return refuse(sans);
  const outdated = checkCapabilities('change-certificates', wantedHosts(cluster), input);
  if (outdated) return refuse(outdated);
  if (!pki) return startSwitch(sans, allowDowntime, assessment, context);
  const { tlsSwitch } = pki;
  const events: ClusterEvent[] = `${sans}` === `${pki.sans}` ? [] : [{ type: 'tls.names-changed', sans }];
  if (tlsSwitch && allowDowntime && !tlsSwitch.allowDowntime)
    events.push({ type: 'tls.switch-amended', allowDowntime });
  const goal: Goal = tlsSwitch
    ? { until: 'tls-on', task: tlsSwitch.id }
    : { until: 'certified', task: context.newId(), allowDowntime: false };
  return { ok: true, events, goals: [goal] };
}
