import { type Refusal, refuse } from '../../contracts/errors.ts';
import type { Report } from '../../contracts/report.ts';
import type { RestoreTool } from '../../contracts/snapshots.ts';
import { checkCapabilities } from '../../domain/engine/capabilities.ts';
import { currentReport, type PlannerInput } from '../../domain/model/planner-input.ts';
import { installToolHint } from '../../etcd/choose-version.ts';
import { toolSuits } from '../../etcd/releases.ts';
import { list } from '../../runtime/words.ts';

/** A host that is to restore a snapshot, and the etcd version that it will run, if that is known. */
export interface Restoring {
  host: string;
  version?: string | undefined;
}

/** An agent of the first release reports only what its best tool can do. That tool may be as old as this. */
const OLDEST_TOOL = '3.4';

function reportedTools({ restoreTools, restoreTool = 'bumping' }: Report): RestoreTool[] {
  if (restoreTools) return restoreTools;
  return restoreTool === 'none' ? [] : [{ version: OLDEST_TOOL, bumps: restoreTool === 'bumping' }];
}

/** Checks the hosts' restore tools. Returns whether the revision has to stay as it is in the snapshot, or a refusal. */
export function checkRestoreTools(
  founders: Restoring[],
  acceptRewind: boolean,
  input: PlannerInput,
): boolean | Refusal {
  const choosy = founders.filter(({ version }) => version && !toolSuits(OLDEST_TOOL, version));
  const hostNames = (some: Restoring[]) => some.map(({ host }) => host);
  const outdated = checkCapabilities('match-restore-tools', hostNames(choosy), input);
  if (outdated) return refuse(outdated);

  const equipped = founders.flatMap(({ host, version }) => {
    const report = currentReport(host, input);
    if (!report) return [];
    const tools = reportedTools(report);
    return { host, version, tools, suited: tools.filter((it) => !version || toolSuits(it.version, version)) };
  });
  const unequipped = equipped.filter(({ suited }) => suited.length === 0);
  const [first] = unequipped;
  if (first) {
    const lacks = unequipped.map(({ host, version, tools }) =>
      tools.length === 0
        ? `${host} has neither etcdutl nor etcdctl`
        : `${host} has only tools of ${list([...new Set(tools.map((it) => it.version))])}, and etcd ${version} would not start on what they write`,
    );
    return refuse({
      code: 'restore-tool-missing',
      host: first.host,
      message: `no snapshot can be restored on ${list(hostNames(unequipped))}: ${lacks.join('; ')}`,
      hint: installToolHint(first.version),
    });
  }
  const plain = equipped.filter(({ suited }) => !suited.some(({ bumps }) => bumps));
  if (!plain[0] || acceptRewind) return plain.length > 0;
  return refuse({
    code: 'revision-would-rewind',
    host: plain[0].host,
    message: `the etcd tools on ${list(hostNames(plain))} cannot raise the revision, so it would go back, and watchers would miss changes with no error`,
    hint: `${installToolHint(plain[0].version)} Or pass --accept-rewind, and restart every client afterwards.`,
  });
}
