import type { PlannedStep } from '../../../shared/contracts/commands.ts';
import { formatDuration } from '../../../shared/contracts/duration.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import type { Schedule } from '../../../shared/contracts/snapshots.ts';
import type { ClusterView } from '../../../shared/contracts/views.ts';
import type { Colors } from '../../../shared/terminal/print.ts';
import { reasonLines, table } from '../../../shared/terminal/print.ts';

// Output that several commands share.

export const scheduleText = ({ everyMs, keep, keepDaily }: Schedule): string =>
  everyMs === 0
    ? 'none scheduled'
    : `every ${formatDuration(everyMs)}, keeping the newest ${keep}${keepDaily > 0 ? ` and ${keepDaily} daily` : ''}`;

export const bulletLines = (reasons: Reason[], colors: Colors): string[] =>
  reasons.flatMap((reason) => reasonLines('- ', reason, colors));

export function stepLines(steps: PlannedStep[]): string[] {
  if (steps.length === 0) return ['No steps would be taken now.'];
  const hasZones = steps.some(({ zoneTolerance }) => zoneTolerance !== undefined);
  const rows = steps.map((step, index) => [
    `${index + 1}.`,
    step.cluster,
    step.description,
    `${step.voters}`,
    `${step.failureTolerance}`,
    ...(hasZones ? [`${step.zoneTolerance ?? '-'}`] : []),
  ]);
  const ports = steps.flatMap(({ cluster, ports = [] }) =>
    ports.map(({ host, address, client, peer, zone = '-' }) => [
      cluster,
      host,
      address,
      `${client}`,
      `${peer}`,
      ...(hasZones ? [zone] : []),
    ]),
  );
  return [
    ...table([
      ['', 'CLUSTER', 'STEP', 'VOTERS', 'CAN LOSE', ...(hasZones ? ['ZONES IT CAN LOSE'] : [])],
      ...rows,
    ]),
    ...(ports.length > 0
      ? [
          '',
          ...table([
            ['CLUSTER', 'HOST', 'ADDRESS', 'CLIENT PORT', 'PEER PORT', ...(hasZones ? ['ZONE'] : [])],
            ...ports,
          ]),
        ]
      : []),
  ];
}

export function endpointLines(
  before: ClusterView | undefined,
  after: ClusterView,
  always: boolean,
): string[] {
  // A host that was away during a restore will serve on its old endpoint once it has caught up.
  const due = after.members.flatMap(({ clientUrl }) =>
    clientUrl && before?.incarnation !== after.incarnation && before?.endpoints.includes(clientUrl)
      ? clientUrl
      : [],
  );
  const [was, now] = [before?.endpoints, [...new Set([...after.endpoints, ...due])]].map((urls) =>
    urls?.toSorted().join(','),
  );
  if (was && was !== now && !always)
    return [
      `The endpoints have changed. Update clients that keep a list of them.`,
      `  was: ${was}`,
      `  now: ${now}`,
    ];
  // A cluster that had no endpoints before has no clients to update, so they are only listed.
  return always || (before && was !== now) ? [`Endpoints: ${after.endpoints.join(',')}`] : [];
}
