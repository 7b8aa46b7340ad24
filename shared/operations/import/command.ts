import * as z from 'zod';
import { ROOT_USER } from '../../contracts/certificates.ts';
import { AllowDowntime, commonFields, Hosts } from '../../contracts/commands.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import {
  findHostSetup,
  findModelSetup,
  type Imported,
  isImporting,
  lacksCaKey,
} from '../../contracts/import.ts';
import { LIMITS } from '../../contracts/limits.ts';
import { Password, UserName } from '../../contracts/login.ts';
import { EtcdId } from '../../contracts/names.ts';
import { caFields } from '../../contracts/pki.ts';
import { checkCapabilities } from '../../domain/engine/capabilities.ts';
import { endOperations, untilVoter } from '../../domain/engine/goals.ts';
import { checkCanCreate } from '../../domain/engine/new-name.ts';
import type { DecisionContext, OperationRequest } from '../../domain/engine/request.ts';
import { withdrawal } from '../../domain/engine/rule.ts';
import { unknownHosts } from '../../domain/engine/unknown-names.ts';
import { assess } from '../../domain/health/assess.ts';
import { type Cluster, takenHosts, wantedHosts } from '../../domain/model/state.ts';
import { agentSilent, hostDrained } from '../../reasons/hosts.ts';
import { defineOperation } from '../command-definition.ts';
import { checkCanReloadAll } from '../reload-tls/plan.ts';
import { NEEDS_BOTH } from '../rotate-ca/authorities.ts';
import { orderSnapshot } from '../snapshot/commands.ts';
import { checkCanIssue, choosePki, sharedCaWarnings } from './certificates.ts';
import {
  alreadyManaged,
  caKeyMissing,
  importReplaced,
  memberNotListed,
  takeoverUnfinished,
} from './reasons.ts';
import { recordSurvey } from './record.ts';
import { review } from './review.ts';

const ImportBody = z
  .strictObject({
    ...commonFields,
    hosts: Hosts,
    /** Only watches the cluster, and changes nothing on its hosts. */
    observe: z.boolean().default(false),
    /** The etcd cluster that is meant, if the hosts run several. */
    clusterId: EtcdId.optional(),
    /** The CA of the client ports, with its issuers, in PEM. Without `caKey` it only serves to verify the members. */
    caCert: caFields.caCert,
    caKey: caFields.caKey,
    /** A login with the role root, if etcd's own auth is on and takes no certificate for it. */
    user: UserName.default(ROOT_USER),
    password: Password.optional(),
    /** Flags of the old members that are to be dropped. */
    unset: z
      .array(
        z
          .string()
          .max(80)
          .overwrite((flag) => flag.replace(/^--?/, '')),
      )
      .max(LIMITS.settings)
      .default([]),
    allowDowntime: AllowDowntime,
  })
  .refine(({ caCert, caKey }) => caKey === undefined || caCert !== undefined, NEEDS_BOTH);
type ImportBody = z.output<typeof ImportBody>;

/** Returns why these hosts cannot be asked what they run. */
function checkHosts(hosts: string[], { input }: DecisionContext): Refusal | undefined {
  const unknown = hosts.filter((host) => !input.fleet.hosts.has(host));
  if (unknown.length > 0)
    return unknownHosts(unknown, input, 'Check the name, and start an agent on each host of the cluster.');
  const drained = hosts.find((host) => input.fleet.hosts.get(host)?.drained);
  const objection = drained === undefined ? checkCapabilities('import', hosts, input) : hostDrained(drained);
  return objection && refuse(objection);
}

function checkNotManaged(name: string, clusterId: string | null, { input }: DecisionContext): Reason[] {
  const live = [...input.fleet.clusters.values()].filter((it) => !it.destroyed && it.name !== name);
  const twin = live.find(({ bootstrap }) => bootstrap?.clusterId === clusterId);
  return twin ? [alreadyManaged(twin.name)] : [];
}

/** A member that an agent runs is in no survey, so only the agents' reports show that etcd still lists it. */
function checkLeftOut(cluster: Cluster, hosts: string[], { input }: DecisionContext): Reason[] {
  const { members, missing } = assess(cluster, input);
  if (hosts.some((host) => !takenHosts(cluster).includes(host))) return [];
  return members
    .filter((it) => !hosts.includes(it.host) && !missing.includes(it))
    .map(({ id = '', host, registeredUrl = '' }) =>
      memberNotListed({ id, name: host, peerUrls: [registeredUrl] }),
    );
}

/** Ends the takeover or the handing back that a new survey replaces. */
function supersedeTask(cluster: Cluster): ClusterEvent[] {
  const { name, step, spec } = cluster;
  const task = spec.imported?.task;
  return [
    ...(step ? [withdrawal(step)] : []),
    ...endOperations(cluster, 'operation.superseded', importReplaced(name), task === undefined ? [] : [task]),
  ];
}

/** Begins an import, or goes on with one that is not finished. `cluster` is the record of that one. */
function begin(
  name: string,
  cluster: Cluster | undefined,
  body: ImportBody,
  context: DecisionContext,
): OperationRequest | Refusal {
  const { surveys = new Map(), login, newId } = context;
  const unfit = checkHosts(body.hosts, context);
  if (unfit) return unfit;
  const reviewed = review(name, cluster, body, surveys);
  const willIssue = !body.observe && (context.cas?.supplied ?? cluster?.spec.pki);
  const obstacles = [
    ...checkNotManaged(name, reviewed.plan.clusterId, context),
    ...reviewed.plan.obstacles,
    ...(cluster ? checkLeftOut(cluster, body.hosts, context) : []),
    ...(willIssue
      ? reviewed.members.flatMap(({ host, setup }) => checkCanIssue(host, setup, body.unset))
      : []),
  ];
  const found = { ...reviewed.plan, obstacles };
  if (obstacles[0]) return { ...refuse(obstacles[0]), details: { found } };

  const surveyed = recordSurvey(reviewed, cluster, body.dryRun, context);
  const { imported, members } = surveyed;
  const pki = choosePki(
    imported,
    reviewed.members.flatMap(({ tls }) => tls ?? []),
    cluster?.spec.pki,
    context,
  );
  const task = newId();
  const takeover: ClusterEvent[] = [
    orderSnapshot('import', context),
    { type: 'import.started', task, allowDowntime: body.allowDowntime },
  ];
  // An observed learner stays one. Otherwise it is promoted, as every learner is.
  const voters = members
    .filter(({ learner }) => !learner || !body.observe)
    .map(({ host }) => untilVoter(host));
  const isKeyless = lacksCaKey({ imported, pki: pki ?? cluster?.spec.pki });
  return {
    ok: true,
    events: [
      ...(cluster
        ? supersedeTask(cluster)
        : [{ type: 'cluster.requested' as const, spec: { settings: {} } }]),
      surveyed,
      ...(pki ? [{ type: 'import.ca-supplied' as const, pki }] : []),
      ...(login && login.id !== cluster?.spec.login?.id ? [{ type: 'login.set' as const, login }] : []),
      ...(body.observe ? [] : takeover),
    ],
    goals: body.observe ? voters : [{ until: 'taken-over', task }, ...voters],
    warnings: [
      ...reviewed.warnings,
      ...(body.observe ? [] : sharedCaWarnings(name, pki ?? cluster?.spec.pki)),
      ...(isKeyless && !body.observe ? [caKeyMissing(name, body.hosts)] : []),
    ],
    found,
  };
}

/** Has Quorate issue from the CA of a cluster that it has taken over without that CA's key. */
function supplyCa(
  cluster: Cluster,
  imported: Imported,
  body: ImportBody,
  context: DecisionContext,
): OperationRequest | Refusal {
  const { surveys, input, newId } = context;
  const hosts = wantedHosts(cluster);
  const found = hosts.flatMap((host) => surveys?.get(host)?.takenTls ?? []);
  const silent = hosts.find((host) => !surveys?.get(host)?.takenTls);
  const objection =
    (silent === undefined ? undefined : agentSilent(silent, ', so its certificates are not known')) ??
    found.flatMap(({ obstacles }) => obstacles)[0] ??
    hosts.flatMap((host) => {
      const settings = { ...findHostSetup(cluster.spec, host)?.settings, ...cluster.spec.settings };
      return checkCanIssue(
        host,
        { settings, tlsChecks: findModelSetup(imported, host)?.tlsChecks ?? {} },
        body.unset,
      );
    })[0] ??
    checkCanReloadAll(assess(cluster, input), body.allowDowntime);
  if (objection) return refuse(objection);
  const pki = choosePki(imported, found, undefined, context);
  return {
    ok: true,
    events: pki ? [{ type: 'import.ca-supplied', pki }] : [],
    goals: [
      { until: 'certified', task: newId(), allowDowntime: body.allowDowntime },
      ...hosts.map(untilVoter),
    ],
    warnings: sharedCaWarnings(cluster.name, pki),
  };
}

const hasExactlyHosts = (cluster: Cluster, hosts: string[]): boolean =>
  `${hosts.toSorted()}` === `${wantedHosts(cluster).sort()}`;

/**
 * Whether an import of a cluster that Quorate has a record of starts from a new look at it. A takeover that is under way
 * does so for other hosts, since it would wait for ever for one that has died.
 */
export const needsSurvey = (cluster: Cluster, hosts: string[]): boolean =>
  cluster.spec.imported?.phase === 'observing' ||
  (isImporting(cluster.spec) && !hasExactlyHosts(cluster, hosts));

function importAgain(
  cluster: Cluster,
  body: ImportBody,
  context: DecisionContext,
): OperationRequest | Refusal {
  const { name, spec } = cluster;
  const { imported } = spec;
  if (!imported) return refuse(alreadyManaged(name));
  const { phase, task = '' } = imported;
  if (phase === 'taking' && body.observe) return refuse(takeoverUnfinished(name));
  if (needsSurvey(cluster, body.hosts)) return begin(name, cluster, body, context);
  if (phase === 'returning') return refuse(takeoverUnfinished(name));
  if (body.observe || !hasExactlyHosts(cluster, body.hosts)) return refuse(alreadyManaged(name));
  if (phase === 'taking') return { ok: true, events: [], goals: [{ until: 'taken-over', task }] };
  return context.cas?.supplied && lacksCaKey(spec)
    ? supplyCa(cluster, imported, body, context)
    : { ok: true, events: [], goals: [] };
}

export const importCommand = defineOperation({
  summary: 'Observe or take over an etcd cluster that runs without Quorate',
  body: ImportBody,
  duringRestore: 'refused',
  duringImport: 'allowed',
  cas: ({ caCert, caKey }) => (caKey === undefined ? { trustCa: caCert } : { caCert, caKey }),
  decide: importAgain,
  decideWithoutCluster(name, _, body, context) {
    const objection = checkCanCreate(name, context.input);
    return objection ? refuse(objection) : begin(name, undefined, body, context);
  },
});
