import type { Command } from 'commander';
import ms from 'ms';
import { UsageError } from '../../../shared/contracts/errors.ts';
import type { At, PastClusterView } from '../../../shared/contracts/queries.ts';
import { settingsText } from '../../../shared/contracts/settings.ts';
import type { ClusterView, MemberView } from '../../../shared/contracts/views.ts';
import { CHANGES_TEXT } from '../../../shared/reasons/changes.ts';
import { bytes, list } from '../../../shared/runtime/words.ts';
import {
  type Colors,
  colorsFor,
  escapeControls,
  print,
  printJson,
  table,
  toned,
} from '../../../shared/terminal/print.ts';
import { type ClientFlags, clientCommand } from '../flags.ts';
import { nextLines, sparesLine, zoneLines } from '../output/autopilot.ts';
import { caLine } from '../output/ca.ts';
import { bulletLines, scheduleText } from '../output/wording.ts';
import { parsePointInTime } from '../point-in-time.ts';
import { withClient } from '../session.ts';

type Shown = ClusterView[] | ClusterView | PastClusterView;

const rolesText = ({ host, witness, leaving, drained }: MemberView, leader: string | null): string =>
  Object.entries({ leader: host === leader, witness, leaving, drained })
    .flatMap(([role, has]) => (has ? role : []))
    .join(', ');

const ago = (time: string): string =>
  `${ms(Math.max(1000, Date.now() - Date.parse(time)), { long: true })} ago`;

function snapshotLine({ snapshots: { schedule, count, latest, latestAt } }: ClusterView): string {
  const plan = scheduleText(schedule);
  if (count === null) return `Snapshots: ${plan}.`;
  if (count === 0) return `Snapshots: ${plan}. None is stored.`;
  if (!latest)
    return `Snapshots: ${plan}. None has been taken since the cluster was formed or restored, and ${count} older or uploaded ${count === 1 ? 'one is' : 'ones are'} stored.`;
  const when = latestAt ? ago(latestAt) : 'at an unknown time, since its date lies in the future';
  return `Snapshots: ${plan}. The latest of ${count} is ${latest.id}, taken ${when} (${bytes(latest.bytes)}).`;
}

function backupLines({ snapshots: { count, proven, changes } }: ClusterView): string[] {
  if (count === null || changes === undefined) return [];
  const proof = proven
    ? `the newest proven to restore is ${proven.id}, taken ${ago(proven.takenAt)}`
    : 'none is proven to restore yet';
  return [`Backups: changes ${CHANGES_TEXT[changes]}, and ${proof}.`];
}

function versionLines({ members, etcdVersion }: ClusterView): string[] {
  const versions = [...new Set(members.flatMap(({ version }) => version ?? []))];
  if (versions.length < 2) return [];
  const hostsOn = (version: string) => members.filter((it) => it.version === version).map(({ host }) => host);
  const groups = versions.map((version) => `${version} on ${list(hostsOn(version))}`);
  return [`Mixed versions: ${groups.join('; ')}${etcdVersion ? ` (wanted: ${etcdVersion})` : ''}.`];
}

function importLines({ imported, tls, ca }: ClusterView): string[] {
  if (!imported) return [];
  const isObserved = imported.phase === 'observing' && imported.taken.length === 0;
  return [
    ...(isObserved ? ['Observed: its own supervisors run the members, and Quorate changes nothing.'] : []),
    ...(tls === 'on' && !ca
      ? ["Certificates: the members' own. Quorate does not have the CA's key, and renews none."]
      : []),
  ];
}

const factLines = (view: ClusterView): string[] =>
  [
    ...importLines(view),
    ...versionLines(view),
    ...(Object.keys(view.settings).length > 0 ? [`Settings: ${settingsText(view.settings)}`] : []),
    snapshotLine(view),
    ...backupLines(view),
    ...zoneLines(view),
    ...(view.autopilot ? [sparesLine(view.autopilot)] : []),
    ...(view.ca?.rotation || view.ca?.supplied ? [caLine(view.ca)] : []),
    ...(view.login ? [`Login to etcd: as ${view.login.user}.`] : []),
    ...(view.metricsPort === null ? [] : [`Metrics: on port ${view.metricsPort} of each member.`]),
  ].map(escapeControls);

/** The heading of a past view, so that nobody takes it for the present, or its missing values for faults. */
const pastLines = ({ name, past }: PastClusterView, colors: Colors): string[] => [
  colors.bold(`${name} as it was after event ${past.seq}, at ${escapeControls(past.at)}.`),
  colors.dim(
    `The log keeps neither the leader nor each member's health.${past.verdictAt ? ` This verdict is of ${escapeControls(past.verdictAt)}.` : ''}`,
  ),
  '',
];

/** Shows the cluster's health, then its members, then what to do. */
function clusterLines(view: ClusterView, colors: Colors): string[] {
  const members = view.members.map((member) => [
    member.host,
    'past' in view ? '-' : toned(member.health, colors),
    toned(member.stage, colors),
    member.id ?? '-',
    escapeControls(member.version ?? '-'),
    escapeControls(member.clientUrl ?? '-'),
    rolesText(member, view.leader),
  ]);
  const printed = new Set<string>();
  const section = (title: string, reasons: ClusterView['warnings']) => {
    const unprinted = reasons.filter(({ message }) => !printed.has(message) && printed.add(message));
    return unprinted.length > 0 ? ['', colors.bold(title), ...bulletLines(unprinted, colors)] : [];
  };
  return [
    toned(view.health, colors, colors.bold(escapeControls(view.summary))),
    '',
    ...table([['HOST', 'HEALTH', 'STAGE', 'ID', 'VERSION', 'CLIENT URL', ''], ...members]),
    '',
    ...factLines(view),
    ...view.operations.flatMap(({ kind, id, by, state, waitingFor, reason }) => {
      const title = `${escapeControls(kind)} ${id}, asked by ${escapeControls(by)}, is ${state}`;
      const lines = section(`${title}:`, [...(reason ? [reason] : []), ...waitingFor]);
      const why = waitingFor.length > 0 ? ', for the reasons above' : '';
      return lines.length > 0 ? lines : ['', colors.bold(`${title}${why}.`)];
    }),
    ...section(
      'What is wrong:',
      view.members.flatMap(({ reason }) => reason ?? []),
    ),
    ...(view.autopilot?.next.length
      ? ['', colors.bold('Autopilot:'), ...nextLines(view.autopilot, colors)]
      : []),
    ...section(
      'Warnings:',
      view.warnings.filter(
        ({ message }) => !view.autopilot?.next.some((it) => it.heldBy?.message === message),
      ),
    ),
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
      ...view.operations.map(({ kind, state }) => `${escapeControls(kind)} (${state})`),
      ...(view.paused ? ['paused'] : []),
      ...(view.imported?.phase === 'observing' ? ['observed'] : []),
    ].join(', '),
  ]);
  // The table shows no warnings, so the server's own faults, which every view carries, are listed below it.
  const faults =
    views[0]?.warnings.filter(({ code }) => code === 'server-disk-full' || code === 'log-unwritable') ?? [];
  return [
    ...table([['CLUSTER', 'HEALTH', 'UP', 'CAN LOSE', 'LEADER', 'OPERATION'], ...rows]),
    ...faults.flatMap((fault) => ['', ...bulletLines([fault], colors)]),
  ];
}

export const status = (program: Command) =>
  clientCommand(program, 'status [cluster]')
    .description("show a cluster's health, its members and what to do; or list all clusters")
    .option('--spec', 'print a file that "apply" would find nothing to change in')
    .option(
      '--at <seq|time>',
      'show the cluster as it was at a sequence from "events", at a time such as 2026-03-01T14:05Z, or "10m ago"',
      (text) => parsePointInTime(text, new Date()),
    )
    .action(async (cluster: string | undefined, flags: ClientFlags & { spec?: boolean; at?: At }) => {
      const { at } = flags;
      if (at !== undefined && cluster === undefined) throw new UsageError('--at needs the name of a cluster');
      const result = await withClient<Shown>(flags, (quorate, signal) => {
        if (cluster === undefined) return quorate.clusters({ signal });
        return at === undefined
          ? quorate.cluster(cluster, { signal })
          : quorate.clusterAt(cluster, at, { signal });
      });
      if (flags.spec) return (await import('../apply/print-spec.ts')).printSpec(result, flags.json);
      if (flags.json) return printJson(result);
      const colors = colorsFor(process.stdout);
      if ('past' in result) print(...pastLines(result, colors));
      print(...(Array.isArray(result) ? fleetLines(result, colors) : clusterLines(result, colors)));
    });
