import type { Reason } from '../../shared/contracts/errors.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import type { PlannerInput } from '../../shared/domain/model/planner-input.ts';
import { type ChangeCommand, operationDefinition } from '../../shared/operations/index.ts';
import type { DecisionWriter } from './decision-writer.ts';

/** The survey must leave time to answer the command before the caller's request times out. */
const SURVEY_TIMEOUT_MS = TIMING.requestTimeoutMs / 2;

/** A check-up reports these problems for a host's existing members. For a new member they follow from the report. */
const EXISTING_MEMBER_CODES = /^(port-busy|version-mismatch|binary-missing)$/;

interface Survey {
  /** Returns the planner's input with the ports and programs that the hosts have just found. */
  applyTo(input: PlannerInput): PlannerInput;
  /** In a dry run: the problems that the hosts' own checks would raise for a new member. */
  problems: Reason[];
}

/**
 * Asks the hosts that a command would give a member for their current ports and programs. That part of a report can be
 * ten seconds old, and a member keeps the ports that it is given.
 */
export async function surveyNewHosts(writer: DecisionWriter, command: ChangeCommand): Promise<Survey> {
  const { state } = writer;
  const members = state.fleet.clusters.get(command.target)?.members ?? [];
  const hosts = (operationDefinition(command).newHosts?.(command.body) ?? [])
    .filter((name) => !members.some(({ host }) => host === name))
    .flatMap((name) => state.fleet.hosts.get(name) ?? []);
  if (hosts.length === 0) return { applyTo: (input) => input, problems: [] };

  const names = hosts.map(({ name }) => name);
  const startedAt = state.input().now;
  const fresh = state.input(await state.probe(command.target, names, SURVEY_TIMEOUT_MS));
  // The check-up runs after the probe. Both try the same ports, so each would find them busy if they ran together.
  const leftMs = SURVEY_TIMEOUT_MS - (fresh.now - startedAt);
  const answering = hosts.filter(({ name }) => fresh.host(name).presence === 'online');
  const checked = command.body.dryRun && leftMs > 0 ? answering : [];
  const problems = await Promise.all(checked.map((host) => writer.checkUp(host, leftMs)));
  return {
    applyTo: (input) => ({
      ...input,
      host(name) {
        const [known, found] = [input.host(name), fresh.host(name)];
        if (known.presence !== 'online' || found.presence !== 'online') return known;
        const { busyPorts, etcdVersions, restoreTool, restoreTools, inheritedFolders } = found.report;
        return {
          ...known,
          report: { ...known.report, busyPorts, etcdVersions, restoreTool, restoreTools, inheritedFolders },
        };
      },
    }),
    problems: problems.flat().filter(({ code }) => !EXISTING_MEMBER_CODES.test(code)),
  };
}
