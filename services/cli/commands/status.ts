import type { Command } from 'commander';
import type { ClusterView, MemberView } from '../../../shared/contracts/views.ts';
import { type ClientFlags, clientCommand } from '../flags.ts';
import { withClient } from '../session.ts';
import { type Colors, colorsFor, inert, print, printJson, reasonLines, table, toned } from '../terminal.ts';

function rolesOf(member: MemberView, leader: string | null): string {
  const roles = {
    leader: member.host === leader,
    witness: member.witness,
    leaving: member.leaving,
    drained: member.drained,
  };
  return Object.entries(roles)
    .flatMap(([role, has]) => (has ? role : []))
    .join(', ');
}

/** The verdict, then the members, then what to do. */
function clusterLines(view: ClusterView, colors: Colors): string[] {
  const members = view.members.map((member) => [
    member.host,
    toned(member.health, colors),
    toned(member.stage, colors),
    member.id ?? '-',
    inert(member.version ?? '-'),
    member.clientUrl ?? '-',
    rolesOf(member, view.leader),
  ]);
  const said = new Set<string>();
  const section = (title: string, reasons: ClusterView['warnings']) => {
    const fresh = reasons.filter(({ message }) => !said.has(message) && said.add(message));
    return fresh.length > 0
      ? ['', colors.bold(title), ...fresh.flatMap((reason) => reasonLines('- ', reason, colors))]
      : [];
  };
  return [
    toned(view.health, colors, colors.bold(inert(view.summary))),
    '',
    ...table([['HOST', 'HEALTH', 'STAGE', 'ID', 'VERSION', 'CLIENT URL', ''], ...members]),
    ...view.operations.flatMap(({ kind, id, by, state, waitingFor, reason }) => {
      const title = `${kind} ${id}, asked by ${inert(by)}, is ${state}`;
      const lines = section(`${title}:`, [...(reason ? [reason] : []), ...waitingFor]);
      return lines.length > 0 ? lines : ['', colors.bold(`${title}.`)];
    }),
    ...section(
      'What is wrong:',
      view.members.flatMap(({ reason }) => reason ?? []),
    ),
    ...section('Warnings:', view.warnings),
  ];
}

function fleetLines(views: ClusterView[], colors: Colors): string[] {
  if (views.length === 0) return ['There are no clusters. To form one: quorate form NAME --hosts a,b,c'];
  const rows = views.map((view) => [
    view.name,
    toned(view.health, colors),
    `${view.members.filter(({ health }) => health === 'up').length}/${view.members.length}`,
    `${view.failureTolerance ?? '-'}`,
    view.leader ?? '-',
    [
      ...view.operations.map(({ kind, state }) => `${kind} (${state})`),
      ...(view.paused ? ['paused'] : []),
    ].join(', '),
  ]);
  return table([['CLUSTER', 'HEALTH', 'UP', 'CAN LOSE', 'LEADER', 'OPERATION'], ...rows]);
}

export const status = (program: Command) =>
  clientCommand(program, 'status [cluster]')
    .description("show a cluster's health, its members and what to do; or list all clusters")
    .action((cluster: string | undefined, flags: ClientFlags) =>
      withClient(flags, async (quorate, signal) => {
        const result =
          cluster === undefined
            ? await quorate.clusters({ signal })
            : await quorate.cluster(cluster, { signal });
        if (flags.json) return printJson(result);
        const colors = colorsFor(process.stdout);
        print(...(Array.isArray(result) ? fleetLines(result, colors) : clusterLines(result, colors)));
      }),
    );
