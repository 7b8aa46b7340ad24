import type { Assignment } from '../../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import { isVersion, minorOf } from '../../../../shared/contracts/settings.ts';
import { list } from '../../../../shared/domain/words.ts';
import type { Program } from '../binaries.ts';
import { hasRaftLog } from '../data-folder.ts';
import { pathsOf } from '../options.ts';
import type { Check, Site } from './check.ts';

/** Learners came with 3.4, and every join rests on them. */
const OLDEST_MINOR = 4;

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
  const usable = working.filter(
    ({ version }) => version.startsWith('3.') && minorOf(version) >= OLDEST_MINOR,
  );
  const clusterMinor = clusterVersion === undefined ? undefined : minorOf(clusterVersion);
  // etcd serves beside members that are one minor version behind it, and beside no others.
  const ahead = (by: number) => usable.find(({ version }) => minorOf(version) === (clusterMinor ?? 0) + by);
  let chosen = usable[0];
  if (wanted !== undefined) chosen = usable.find(({ version }) => isVersion(version, wanted));
  else if (clusterMinor !== undefined) chosen = ahead(0) ?? ahead(1);
  const needed = wanted ?? (clusterMinor === undefined ? `3.${OLDEST_MINOR} or later` : `3.${clusterMinor}`);
  return (
    chosen ?? {
      code: 'version-mismatch',
      host,
      message: `${cluster} needs etcd ${needed}, and ${host} has ${list([...new Set(working.map(({ version }) => version))])}`,
      hint: 'Install that version there, and name it with --etcd-bin if it has another path.',
    }
  );
}

export const checkBinary: Check = async (site, assignment) => {
  const chosen = await chooseBinary(site, assignment);
  return 'code' in chosen ? chosen : undefined;
};
