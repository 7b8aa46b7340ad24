import type { Reason } from '../../contracts/errors.ts';
import { hostRenamed } from '../../reasons/hosts.ts';
import type { Assessment, ObservedMember } from '../health/assessment.ts';
import { currentReport, type PlannerInput } from '../model/planner-input.ts';
import { isWanted } from '../model/state.ts';

/** Returns the name under which the machine of a member's silent agent has come back, and what shows that. */
function findNewName(
  { host, incarnation }: ObservedMember,
  input: PlannerInput,
): [string, string] | undefined {
  const { startedAs } = input.host(host);
  if (startedAs !== undefined)
    return [startedAs, `an agent of that name was started in the folder of ${host}, and refused to run`];
  const old = input.fleet.hosts.get(host);
  for (const { name, address, ports } of input.fleet.hosts.values()) {
    const report = currentReport(name, input);
    if (!report) continue;
    if (report.holdings.includes(incarnation))
      return [name, `that host has the data of the member of ${host}`];
    if (address === old?.address && ports.first === old.ports.first)
      return [name, `that host has the address and the ports of ${host}`];
  }
  return undefined;
}

export const renamedHosts = ({ cluster, members, input }: Assessment): Reason[] =>
  members.flatMap((member) => {
    const found = member.presence === 'silent' && isWanted(member) ? findNewName(member, input) : undefined;
    return found ? hostRenamed(cluster.name, member.host, ...found) : [];
  });
