import type { Assignment } from '../../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import { chooseProgram, runsRefusedRelease } from '../../../../shared/etcd/choose-version.ts';
import { isVersion } from '../../../../shared/etcd/version.ts';
import type { Program } from '../../etcd/binaries/installed.ts';
import { hasRaftLog } from '../../etcd/data-folder.ts';
import { agentPaths } from '../options.ts';
import type { Check, CheckContext } from './check.ts';

/** Returns which etcd a member needs. One with data keeps its exact version, unless its assignment names another. */
async function findRequirement({ options, binaryStore }: CheckContext, assignment: Assignment) {
  const { cluster, clusterVersion, spec } = assignment;
  const named = spec.etcdVersion;
  const hasData = await hasRaftLog(agentPaths(options).data(assignment));
  const last = hasData && (await binaryStore.lastRunBy(assignment));
  const wanted = last && (named === undefined || isVersion(last.version, named)) ? last.version : named;
  return { cluster, clusterVersion, wanted, takesAny: hasData || runsRefusedRelease(clusterVersion) };
}

const DEFAULT_REQUIREMENT = { cluster: 'Quorate', clusterVersion: undefined, wanted: undefined };

/** Returns the first of the host's etcd binaries that suits a member, or why none does. */
export async function chooseBinary(
  context: CheckContext,
  assignment: Assignment | undefined,
): Promise<Program | Reason> {
  const { host } = context.options;
  const [all, requirement] = await Promise.all([
    context.binaryStore.list(),
    assignment && findRequirement(context, assignment),
  ]);
  const working = all.filter((binary) => 'version' in binary);
  if (working.length === 0) {
    const failures = all.flatMap((binary) =>
      'failure' in binary ? `${binary.path}: ${binary.failure}` : [],
    );
    return {
      code: 'binary-missing',
      host,
      message: `${host} has no etcd that runs (${failures.join('; ')})`,
      hint: 'Install etcd there, or restart the agent with --etcd-bin. The member starts by itself once it runs.',
    };
  }
  return chooseProgram(working, { host, ...(requirement ?? DEFAULT_REQUIREMENT) });
}

export const checkBinary: Check = async (context, assignment) => {
  const chosen = await chooseBinary(context, assignment);
  return 'code' in chosen ? chosen : undefined;
};
