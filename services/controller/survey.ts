import type { Reason } from '../../shared/contracts/errors.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import type { PlannerInput } from '../../shared/domain/model/planner-input.ts';
import type { ChangeCommand } from '../../shared/operations/index.ts';
import { operationDefinition } from '../../shared/operations/index.ts';
import type { DecisionWriter } from './decision-writer.ts';

/** The command still has to be answered before its caller gives the request up. */
const PATIENCE_MS = TIMING.requestTimeoutMs / 2;

/** A check-up finds these for the members that a host has already. Those of a new member follow from its report. */
const OF_OTHER_MEMBERS = /^(port-busy|version-mismatch|binary-missing)$/;

interface Survey {
  /** The same world, with the ports and programs that the hosts have just found. */
  over(input: PlannerInput): PlannerInput;
  /** Of a dry run: what the hosts' own checks would hold against a new member. */
  problems: Reason[];
}

/**
 * Asks the hosts that a command would give a member what they offer now. Their reports can be ten seconds old in
 * that, and a member keeps the ports that it is given.
 */
export async function surveyNewHosts(writer: DecisionWriter, command: ChangeCommand): Promise<Survey> {
  const { state } = writer;
  const members = state.fleet.clusters.get(command.target)?.members ?? [];
  const hosts = (operationDefinition(command).newHosts?.(command.body) ?? [])
    .filter((name) => !members.some(({ host }) => host === name))
    .flatMap((name) => state.fleet.hosts.get(name) ?? []);
  if (hosts.length === 0) return { over: (input) => input, problems: [] };

  const names = hosts.map(({ name }) => name);
  const startedAt = state.input().now;
  const fresh = state.input(await state.probe(command.target, names, PATIENCE_MS));
  // The check-up comes second, since it tries the same ports, and each would find them busy with the other.
  const leftMs = PATIENCE_MS - (fresh.now - startedAt);
  const answering = hosts.filter(({ name }) => fresh.host(name).presence === 'online');
  const checked = command.body.dryRun && leftMs > 0 ? answering : [];
  const problems = await Promise.all(checked.map((host) => writer.checkUp(host, leftMs)));
  return {
    over: (input) => ({
      ...input,
      host(name) {
        const [known, found] = [input.host(name), fresh.host(name)];
        if (known.presence !== 'online' || found.presence !== 'online') return known;
        const { busyPorts, etcdVersions, restoreTool, restoreTools } = found.report;
        return { ...known, report: { ...known.report, busyPorts, etcdVersions, restoreTool, restoreTools } };
      },
    }),
    problems: problems.flat().filter(({ code }) => !OF_OTHER_MEMBERS.test(code)),
  };
}
