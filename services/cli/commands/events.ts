import { once } from 'node:events';
import type { Command } from 'commander';
import { hasCode, type QuorateError } from '../../../shared/contracts/errors.ts';
import type { LoggedEvent } from '../../../shared/contracts/log.ts';
import { ROLLOUTS } from '../../../shared/operations/rollouts.ts';
import { describeLimits } from '../../../shared/reasons/rights.ts';
import { bytes, list } from '../../../shared/runtime/words.ts';
import type { Quorate } from '../../../shared/sdk/client.ts';
import { escapeControls, isLive, jsonLine, printWarnings } from '../../../shared/terminal/print.ts';
import { type ClientFlags, clientCommand, wholeNumber } from '../flags.ts';
import { actText, policyPairs } from '../output/autopilot.ts';
import { scheduleText } from '../output/wording.ts';
import { withClient } from '../session.ts';

function formatEventDetail(event: LoggedEvent): string | undefined {
  switch (event.type) {
    case 'operation.opened':
      return `${event.kind} ${event.operation}, asked by ${event.by}${event.cause ? `: ${event.cause.message}` : ''}`;
    case 'operation.done':
      return event.operation;
    case 'cluster.health-changed':
      return event.summary;
    case 'step.opened':
      return `${event.step.action.kind} ${event.step.action.host}`;
    case 'rollout.amended':
      return list([
        ...(event.allowDowntime ? ['allowing downtime'] : []),
        ...(event.compact ? ['compacting'] : []),
      ]);
    case 'membership.placed':
      return `${event.placement.address}, ports ${event.placement.clientPort} and ${event.placement.peerPort}`;
    case 'endpoints.changed':
      return event.endpoints.join(',') || 'none';
    case 'certificate.installed':
      return `until ${event.expiresAt}`;
    case 'certificate.issued':
      return `${event.name}, until ${event.expiresAt}, asked by ${event.by}`;
    case 'certificate.forgotten':
      return `${event.name}, asked by ${event.by}`;
    case 'operation.failed':
      return `${event.operation}: ${event.reason.message}`;
    case 'import.surveyed':
      return `on ${list(event.members.map(({ host }) => host))}`;
    case 'login.set':
      return `${event.login.user}, asked by ${event.by}`;
    case 'login.removed':
    case 'cluster.exported':
      return `asked by ${event.by}`;
    case 'policy.set':
      return policyPairs(event.policy)
        .map((pair) => pair.join(' '))
        .join(', ');
    case 'autopilot.acted':
      return actText(event);
    case 'snapshot.scheduled':
      return scheduleText(event.schedule);
    case 'snapshot.ordered':
      return `${event.order.id} (${event.order.cause})`;
    case 'snapshot.saved':
      return `${event.snapshot.id}, ${bytes(event.snapshot.bytes)}`;
    case 'snapshot.called-off':
      return event.snapshot;
    case 'restore.requested':
      return `on ${list(event.founders.map(({ host }) => host))}`;
    case 'restore.seeded':
    case 'cluster.requested':
      return event.seed && `from snapshot ${event.seed.snapshot.id}`;
    case 'cluster.restored':
      return `as incarnation ${event.incarnation}`;
    case 'membership.marked':
      return event.witness ? 'as a witness' : 'as no witness';
    case 'rollout.started':
      return ROLLOUTS[event.rollout.kind].describe(event.rollout);
    case 'rollout.advanced':
      return 'has had its turn';
    case 'import.ended':
    case 'step.closed':
    case 'rollout.ended':
      return event.outcome;
    case 'member.started':
      return event.version && `etcd ${event.version}`;
    case 'member.stopped':
      return event.setAside && `data set aside in ${event.setAside}`;
    case 'access.granted':
    case 'access.revoked':
      return [
        `${event.role} ${event.name}`,
        describeLimits(event),
        event.held ? 'held until it is readmitted' : `by ${event.by}`,
      ]
        .filter(Boolean)
        .join(', ');
    case 'credentials.downloaded':
    case 'credentials.readmitted':
      return `${event.role} ${event.name}, by ${event.by}`;
    case 'snapshot.downloaded':
    case 'snapshot.deleted':
      return `${event.snapshot}${'name' in event ? ` of ${event.name}` : ''}, by ${event.by}`;
    case 'set-aside.deletion-ordered':
      return `member ${event.member}${'name' in event ? ` of ${event.name}` : ''}, ${bytes(event.bytes)}, by ${event.by}`;
    default:
      if ('address' in event) return event.address;
      return 'reason' in event ? event.reason?.message : undefined;
  }
}

function formatEventLine(event: LoggedEvent): string {
  const about = ['cluster' in event ? event.cluster : [], 'host' in event ? event.host : []].flat().join('/');
  const columns = [
    String(event.seq).padStart(5),
    event.at,
    about.padEnd(12),
    event.type.padEnd(22),
    formatEventDetail(event) ?? '',
  ];
  return escapeControls(columns.join('  ').trimEnd());
}

/**
 * Returns an error if the cluster is unknown, so that a misspelt name does not look like a cluster with no events.
 * Other errors are ignored, since the log can be read without a projector.
 */
const checkClusterExists = (
  quorate: Quorate,
  cluster: string,
  signal: AbortSignal,
): Promise<QuorateError | undefined> =>
  quorate.cluster(cluster, { signal }).then(
    () => undefined,
    (error) => (hasCode(error, 'unknown-cluster') ? error : undefined),
  );

export const events = (program: Command) =>
  clientCommand(program, 'events [cluster]')
    .description("print the event log, or one cluster's part of it")
    .option('-f, --follow', 'go on printing new events')
    .option('--from <seq>', 'start at this sequence', wholeNumber(0))
    .action((cluster: string | undefined, flags: ClientFlags & { follow?: boolean; from?: number }) =>
      withClient(flags, async (quorate, signal) => {
        const { follow, from } = flags;
        const check = async () =>
          cluster === undefined ? undefined : checkClusterExists(quorate, cluster, signal);
        // This is only a warning, because a script may follow a cluster before it forms it.
        if (follow && isLive(process.stderr))
          void check().then(
            (it) => it && printWarnings([{ ...it.toJSON(), hint: 'Following it all the same.' }]),
          );
        let printed = false;
        try {
          for await (const event of quorate.events({ cluster, fromSeq: from, follow, signal })) {
            printed = true;
            if (!process.stdout.write(`${flags.json ? jsonLine(event) : formatEventLine(event)}\n`))
              await once(process.stdout, 'drain');
          }
        } catch (error) {
          // Ctrl-C is the normal way to end --follow.
          if (!(follow && signal.aborted)) throw error;
        }
        // A destroyed cluster still has events, so the name is checked only if there were none.
        const error = printed || follow ? undefined : await check();
        if (error) throw error;
      }),
    );
