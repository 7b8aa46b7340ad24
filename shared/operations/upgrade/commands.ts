import * as z from 'zod';
import { AllowDowntime, commonFields } from '../../contracts/commands.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import { EtcdVersion } from '../../contracts/settings.ts';
import { checkCapabilities } from '../../domain/engine/capabilities.ts';
import type { DecisionContext, OperationRequest } from '../../domain/engine/request.ts';
import { checkRolloutMembers, followOpenRollout, startRollout } from '../../domain/engine/rollout/start.ts';
import { assess } from '../../domain/health/assess.ts';
import type { Assessment } from '../../domain/health/assessment.ts';
import { type Cluster, isWanted, pickTuning, staysOnVersion } from '../../domain/model/state.ts';
import { isVersion, minorVersion } from '../../etcd/version.ts';
import { defineOperation } from '../command-definition.ts';
import { orderSnapshot } from '../snapshot/commands.ts';
import { downgradeNeedsAllUp } from './reasons.ts';
import { chooseTargetVersion, type Direction } from './target-version.ts';

const UpgradeBody = z.strictObject({ ...commonFields, to: EtcdVersion, allowDowntime: AllowDowntime });
type UpgradeBody = z.output<typeof UpgradeBody>;

/** Makes the checks that a change of minor version needs, beyond those of any rollout. */
function checkMinorChange(kind: Direction, version: string, assessment: Assessment): Reason | undefined {
  const { cluster, members, input } = assessment;
  const moving = members.filter((it) => it.version && minorVersion(it.version) !== minorVersion(version));
  const hosts = moving.map(({ host }) => host);
  const outdated = checkCapabilities('change-minor-version', hosts, input);
  // A member that is down would get the older etcd at once, which would refuse its data because that has not been
  // prepared.
  const down = moving.find((member) => kind === 'downgrade' && isWanted(member) && member.health !== 'up');
  if (outdated || !down || moving.length < members.length) return outdated;
  return downgradeNeedsAllUp(cluster.name, down.host);
}

function changeVersion(
  kind: Direction,
  cluster: Cluster,
  body: UpgradeBody,
  context: DecisionContext,
): OperationRequest | Refusal {
  const { to, allowDowntime } = body;
  const tuning = { ...pickTuning(cluster.spec), etcdVersion: to };
  const assessment = assess(cluster, context.input);
  const rolling = followOpenRollout(assessment, { kind, tuning, allowDowntime });
  if (rolling) return rolling;
  const version = checkRolloutMembers(assessment) ?? chooseTargetVersion(kind, to, assessment);
  if (typeof version !== 'string') return refuse(version);
  const objection = checkMinorChange(kind, version, assessment);
  if (objection) return refuse(objection);

  const terms = { kind, tuning, version, allowDowntime };
  // If the spec names another version, a rollout is needed even if nothing restarts, or later members would join on
  // that.
  const isAsked = isVersion(version, cluster.spec.etcdVersion ?? version);
  if (isAsked && cluster.members.every((member) => staysOnVersion(member, version)))
    return { ok: true, events: [], goals: [] };
  const started = startRollout(terms, assessment, context);
  // Going back from a version that no member has reported needs no snapshot, and there may be no quorum to give one.
  return started.ok && cluster.members.some((member) => member.version !== version)
    ? { ...started, events: [orderSnapshot('upgrade', context), ...started.events] }
    : started;
}

export const upgradeCommand = defineOperation({
  summary: 'Move the members to a newer version of etcd, one at a time',
  body: UpgradeBody,
  duringRestore: 'refused',
  actsOnMembers: true,
  decide: (cluster, body, context) => changeVersion('upgrade', cluster, body, context),
});

export const downgradeCommand = defineOperation({
  summary: 'Move the members to an older version of etcd, one at a time',
  body: z.strictObject(UpgradeBody.shape),
  duringRestore: 'refused',
  actsOnMembers: true,
  decide: (cluster, body, context) => changeVersion('downgrade', cluster, body, context),
});
