import type { Assignment } from '../../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import { chooseProgram, runsRefusedRelease } from '../../../../shared/etcd/choose-version.ts';
import { isVersion } from '../../../../shared/etcd/version.ts';
import type { Program } from '../../etcd/binaries/installed.ts';
import { hasRaftLog } from '../../etcd/data-folder.ts';
import { pathsOf } from '../options.ts';
import type { Check, CheckContext } from './check.ts';

/** Returns which etcd a member needs. One with data keeps its exact version, unless its assignment names another. */
async function needOf({ options, binaryStore }: CheckContext, assignment: Assignment) {
  const { cluster, clusterVersion, spec } = assignment;
  const named = spec.etcdVersion;
  const hasData = await hasRaftLog(pathsOf(options).data(assignment));
  const last = hasData && (await binaryStore.lastRunBy(assignment));
  const wanted = last && (named === undefined || isVersion(last.version, named)) ? last.version : named;
  return { cluster, clusterVersion, wanted, takesAny: hasData || runsRefusedRelease(clusterVersion) };
}

const OF_NO_MEMBER = { cluster: 'Quorate', clusterVersion: undefined, wanted: undefined };

/** Returns the first of the host's etcd binaries that suits a member, or why none does. */
export async function chooseBinary(
  site: CheckContext,
  assignment: Assignment | undefined,
): Promise<Program | Reason> {
  const { host } = site.options;
  const [all, need] = await Promise.all([site.binaryStore.list(), assignment && needOf(site, assignment)]);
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
  return chooseProgram(working, { host, ...(need ?? OF_NO_MEMBER) });
}

export const checkBinary: Check = async (site, assignment) => {
  const chosen = await chooseBinary(site, assignment);
  return 'code' in chosen ? chosen : undefined;
};
