import type { Assignment } from '../../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import { isVersion } from '../../../../shared/contracts/settings.ts';
import { chooseProgram } from '../../../../shared/domain/versions.ts';
import type { Program } from '../binaries.ts';
import { hasRaftLog } from '../data-folder.ts';
import { pathsOf } from '../options.ts';
import type { Check, Site } from './check.ts';

/** A member that has data stays on the very version that it last ran, unless its assignment names another. */
async function versionWanted({ options, stock }: Site, assignment: Assignment): Promise<string | undefined> {
  const named = assignment.spec.etcdVersion;
  const last = (await hasRaftLog(pathsOf(options).data(assignment))) && (await stock.lastRunBy(assignment));
  return last && (named === undefined || isVersion(last.version, named)) ? last.version : named;
}

/** The first of the host's etcd programs that suits a member, or why none does. */
export async function chooseBinary(
  site: Site,
  assignment: Assignment | undefined,
): Promise<Program | Reason> {
  const { host } = site.options;
  const { cluster = 'Quorate', clusterVersion } = assignment ?? {};
  const [all, wanted] = await Promise.all([site.stock.list(), assignment && versionWanted(site, assignment)]);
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
  return chooseProgram(working, { host, cluster, wanted, clusterVersion });
}

export const checkBinary: Check = async (site, assignment) => {
  const chosen = await chooseBinary(site, assignment);
  return 'code' in chosen ? chosen : undefined;
};
