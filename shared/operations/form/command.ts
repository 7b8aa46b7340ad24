import * as z from 'zod';
import { Port } from '../../contracts/address.ts';
import { changePolicy, PolicyChange } from '../../contracts/autopilot.ts';
import { TtlMs, YEAR_MS } from '../../contracts/certificates.ts';
import { namesOnePointAtMost, namesPoint, ONE_POINT, pointFields } from '../../contracts/changes.ts';
import {
  AcceptRewind,
  ClusterSize,
  commonFields,
  Hosts,
  joiningFields,
  witnessesAreHosts,
} from '../../contracts/commands.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterSpec } from '../../contracts/events.ts';
import { Id, Name } from '../../contracts/names.ts';
import { quote } from '../../contracts/parse.ts';
import { caFields } from '../../contracts/pki.ts';
import { EtcdVersion, SettingsInput } from '../../contracts/settings.ts';
import { ScheduleChange, unknownSnapshot } from '../../contracts/snapshots.ts';
import { chooseHosts } from '../../domain/engine/choose-hosts.ts';
import { untilVoter } from '../../domain/engine/goals.ts';
import { checkCanCreate } from '../../domain/engine/new-name.ts';
import type { DecisionContext, OperationRequest } from '../../domain/engine/request.ts';
import { newestAuthorities } from '../../domain/model/pki.ts';
import { offeredVersions, type PlannerInput } from '../../domain/model/planner-input.ts';
import { changeSchedule } from '../../domain/model/snapshot-schedule.ts';
import { type Cluster, isWanted, wantedHosts } from '../../domain/model/state.ts';
import { sameValue } from '../../etcd/flags.ts';
import { checkSettings } from '../../etcd/unsafe-settings.ts';
import { isVersion } from '../../etcd/version.ts';
import { versionMissing } from '../../reasons/rollouts.ts';
import { tooFewHosts } from '../../reasons/zones.ts';
import { defineOperation } from '../command-definition.ts';
import { addMembers } from '../membership/changes.ts';
import { buildSeed } from '../restore/seed.ts';
import { REWIND_WARNING } from '../restore/successor.ts';
import { checkRestoreTools } from '../restore/tools.ts';
import { chooseFounderVersions } from '../restore/versions.ts';
import {
  hasCertificateAndKey,
  NEEDS_BOTH,
  newAuthorities,
  suppliedCaWarnings,
} from '../rotate-ca/authorities.ts';
import { Sans } from '../tls/request.ts';
import { clusterDiffers } from './reasons.ts';

const FormBody = z
  .strictObject({
    ...commonFields,
    ...joiningFields,
    hosts: Hosts.optional(),
    tls: z.enum(['on', 'off']).default('on'),
    san: Sans.default([]),
    certTtlMs: TtlMs.optional(),
    set: SettingsInput.default({}),
    etcdVersion: EtcdVersion.optional(),
    metricsPort: Port.optional(),
    snapshots: ScheduleChange.optional(),
    /** The id of a snapshot that is stored under this cluster's name. */
    fromSnapshot: Id.optional(),
    acceptRewind: AcceptRewind,
    ...caFields,
    /** In place of `hosts`: how many hosts Quorate is to choose. */
    size: ClusterSize.optional(),
    policy: PolicyChange.optional(),
    /** The cluster of which this one is to be a copy, at `toRevision` or `toTime`. */
    fromCluster: Name.optional(),
    ...pointFields,
  })
  .refine(namesOnePointAtMost, ONE_POINT)
  .refine(
    (body) =>
      (body.fromCluster !== undefined) === namesPoint(body) && !(body.fromCluster && body.fromSnapshot),
    {
      path: ['fromCluster'],
      error: 'a copy needs "fromCluster" with "toRevision" or "toTime", and no "fromSnapshot"',
    },
  )
  .refine(({ hosts, size }) => (hosts === undefined) !== (size === undefined), {
    path: ['hosts'],
    error: 'name the hosts or give a size, but not both',
  })
  .superRefine(({ hosts = [], witnesses }, context) => witnessesAreHosts({ hosts, witnesses }, context))
  .refine(hasCertificateAndKey, NEEDS_BOTH)
  .refine(
    ({ tls, caCert, trustCa, caTtlMs }) => tls === 'on' || (caCert ?? trustCa ?? caTtlMs) === undefined,
    {
      path: ['tls'],
      error: 'with "off" there are no certificates, so a CA would do nothing',
    },
  )
  .refine(({ tls, san, certTtlMs }) => tls === 'on' || (san.length === 0 && certTtlMs === undefined), {
    path: ['tls'],
    error: 'with "off" there are no certificates, so "san" and "certTtlMs" would do nothing',
  });
type FormBody = z.output<typeof FormBody>;
type FormOnHosts = FormBody & { hosts: string[] };

function buildSpec(
  { tls, san, certTtlMs = YEAR_MS, caTtlMs, set, etcdVersion, metricsPort, snapshots, policy }: FormBody,
  context: DecisionContext,
): ClusterSpec {
  const sans = [...new Set(san)].sort();
  const pki =
    tls === 'on'
      ? { ...newAuthorities(context.cas ?? {}, caTtlMs, context), sans, ttlMs: certTtlMs }
      : undefined;
  return {
    pki,
    settings: set,
    etcdVersion,
    metricsPort,
    snapshots: snapshots && changeSchedule(undefined, snapshots),
    policy: policy && changePolicy(undefined, policy),
  };
}

/** Returns the options of a form command as strings, so that two can be compared and their difference shown. */
function describeOptions(
  hosts: string[],
  witnesses: string[],
  { pki, settings, etcdVersion, metricsPort }: ClusterSpec,
): Map<string, string> {
  const terms = new Map(Object.entries(settings).map(([flag, value]) => [`set ${flag}`, quote(value)]));
  terms.set('hosts', hosts.toSorted().join(','));
  if (witnesses.length > 0) terms.set('witnesses', witnesses.toSorted().join(','));
  if (etcdVersion !== undefined) terms.set('etcdVersion', etcdVersion);
  if (metricsPort !== undefined) terms.set('metricsPort', `${metricsPort}`);
  terms.set('tls', pki ? 'on' : 'off');
  if (pki?.sans.length) terms.set('san', pki.sans.join(','));
  if (pki && pki.ttlMs !== YEAR_MS) terms.set('certTtlMs', `${pki.ttlMs}`);
  return terms;
}

/** Answers a form of a cluster that exists. The same options change nothing, and any others are refused. */
function formAgain(cluster: Cluster, body: FormBody, context: DecisionContext): OperationRequest | Refusal {
  const wanted = cluster.members.filter(isWanted);
  const witnesses = wanted.filter(({ witness }) => witness).map(({ host }) => host);
  const has = describeOptions(wantedHosts(cluster), witnesses, cluster.spec);
  const asked = describeOptions(body.hosts ?? wantedHosts(cluster), body.witnesses, buildSpec(body, context));
  if (body.size !== undefined) {
    has.set('size', `${wanted.length}`);
    asked.set('size', `${body.size}`);
  }
  // The schedule, the policy and the seed are compared only if the command names them.
  if (body.snapshots) {
    has.set('snapshots', JSON.stringify(changeSchedule(cluster.spec.snapshots)));
    asked.set('snapshots', JSON.stringify(changeSchedule(cluster.spec.snapshots, body.snapshots)));
  }
  if (body.policy) {
    has.set('policy', JSON.stringify(changePolicy(cluster.spec.policy)));
    asked.set('policy', JSON.stringify(changePolicy(cluster.spec.policy, body.policy)));
  }
  // So are the CAs, since a rotation may have replaced those that the cluster was formed with.
  const current = cluster.spec.pki && newestAuthorities(cluster.spec.pki);
  const { supplied, clientTrust } = context.cas ?? {};
  if (supplied && current) {
    has.set('caCert', `the CA ${current.clientCa}`);
    asked.set('caCert', `the CA ${supplied.id}`);
  }
  if (clientTrust && clientTrust !== current?.clientTrust) {
    if (current?.clientTrust) has.set('trustCa', 'some');
    asked.set('trustCa', 'others');
  }
  const seed = cluster.seed?.snapshot;
  if (
    body.fromSnapshot !== undefined &&
    (!seed || (seed.id !== body.fromSnapshot && seed.sha256 !== context.snapshot?.sha256))
  ) {
    if (seed) has.set('fromSnapshot', seed.id);
    asked.set('fromSnapshot', body.fromSnapshot);
  }
  const isSameCopy =
    seed?.point?.cluster === body.fromCluster &&
    (typeof body.toRevision !== 'number' || body.toRevision === seed?.revision);
  if (body.fromCluster !== undefined && !isSameCopy) {
    if (seed) has.set('fromSnapshot', seed.id);
    asked.set('fromSnapshot', `${body.fromCluster} at ${body.toRevision ?? body.toTime}`);
  }
  const valueDiffers = (term: string) =>
    term.startsWith('set ')
      ? !sameValue(term.slice(4), cluster.spec.settings[term.slice(4)], body.set[term.slice(4)])
      : has.get(term) !== asked.get(term);
  const differences = [...new Set([...has.keys(), ...asked.keys()])]
    .filter(valueDiffers)
    .map((term) => `${term}: it has ${has.get(term) ?? 'none'}, you asked for ${asked.get(term) ?? 'none'}`);
  if (differences.length > 0) return refuse(clusterDiffers(cluster.name, differences));
  const joining = wanted.filter(({ hasVoted }) => !hasVoted);
  return { ok: true, events: [], goals: joining.map(({ host }) => untilVoter(host)) };
}

/**
 * A version that none of the hosts has is probably a mistake, and a cluster that waits for it can only be destroyed.
 */
function checkVersionOffered({ hosts, etcdVersion }: FormOnHosts, input: PlannerInput): Reason | undefined {
  if (etcdVersion === undefined) return undefined;
  const offers = hosts.map((host) => ({ host, versions: offeredVersions(host, input) ?? [] }));
  const mayHaveIt = ({ versions }: (typeof offers)[number]) =>
    versions.length === 0 || versions.some((version) => isVersion(version, etcdVersion));
  return offers.some(mayHaveIt) ? undefined : versionMissing(etcdVersion, offers);
}

function form(name: string, given: FormBody, context: DecisionContext): OperationRequest | Refusal {
  const taken = checkCanCreate(name, context.input);
  if (taken) return refuse(taken);
  const spec = buildSpec(given, context);
  const { size = 0 } = given;
  const body = {
    ...given,
    hosts: given.hosts ?? chooseHosts(size, spec, context.input).map((it) => it.name),
  };
  if (body.hosts.length < size) return refuse(tooFewHosts(size, body.hosts, context.input.fleet.spares.size));
  const added = addMembers(body, spec, context);
  if (!added.ok) return added;
  const lacking = body.awaitHosts ? undefined : checkVersionOffered(body, context.input);
  const objection = checkSettings(body.set) ?? lacking;
  if (objection) return refuse(objection);
  const { snapshot } = context;
  const restoring =
    (body.fromSnapshot ?? body.fromCluster) === undefined
      ? []
      : chooseFounderVersions(name, body, snapshot, context.input);
  if ('code' in restoring) return refuse(restoring);
  const rewinds = checkRestoreTools(restoring, body.acceptRewind, context.input);
  if (typeof rewinds !== 'boolean') return rewinds;
  if (body.fromSnapshot !== undefined && !snapshot) return refuse(unknownSnapshot(name, body.fromSnapshot));
  return {
    ok: true,
    events: [
      { type: 'cluster.requested', spec, seed: snapshot && buildSeed(snapshot, rewinds) },
      ...added.events,
    ],
    warnings: [...(rewinds ? [REWIND_WARNING] : []), ...suppliedCaWarnings(context.cas)],
    goals: body.hosts.map(untilVoter),
  };
}

export const formCommand = defineOperation({
  summary: 'Form a cluster',
  body: FormBody,
  duringRestore: 'refused',
  setsHosts: true,
  newHosts: ({ hosts = [] }) => hosts,
  cas: (body) => body,
  snapshotId: ({ fromSnapshot }) => fromSnapshot,
  point: ({ fromCluster: cluster, toRevision, toTime }) =>
    cluster === undefined ? undefined : { cluster, toRevision, toTime },
  decide: formAgain,
  decideWithoutCluster: (name, _, body, context) => form(name, body, context),
});
