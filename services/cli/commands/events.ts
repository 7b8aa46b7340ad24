import { once } from 'node:events';
import type { Command } from 'commander';
import type { LoggedEvent } from '../../../shared/contracts/log.ts';
import { type ClientFlags, clientCommand, wholeNumber } from '../flags.ts';
import { withClient } from '../session.ts';
import { inert, jsonLine } from '../terminal.ts';

function detailOf(event: LoggedEvent): string | undefined {
  switch (event.type) {
    case 'operation.opened':
      return `${event.kind} ${event.operation}, asked by ${event.by}${event.cause ? `: ${event.cause.message}` : ''}`;
    case 'operation.done':
      return event.operation;
    case 'cluster.health-changed':
      return event.summary;
    case 'step.opened':
      return `${event.step.action.kind} ${event.step.action.host}`;
    case 'step.closed':
      return event.outcome;
    case 'membership.placed':
      return `${event.placement.address}, ports ${event.placement.clientPort} and ${event.placement.peerPort}`;
    case 'certificate.installed':
      return `until ${event.expiresAt}`;
    case 'certificate.issued':
      return `${event.name}, until ${event.expiresAt}, asked by ${event.by}`;
    case 'certificate.forgotten':
      return `${event.name}, asked by ${event.by}`;
    case 'member.stopped':
      return event.setAside && `data set aside in ${event.setAside}`;
    case 'access.granted':
    case 'access.revoked':
      return `${event.role} ${event.name}, by ${event.by}`;
    default:
      if ('address' in event) return event.address;
      return 'reason' in event ? event.reason?.message : undefined;
  }
}

function lineOf(event: LoggedEvent): string {
  const about = ['cluster' in event ? event.cluster : [], 'host' in event ? event.host : []].flat().join('/');
  const columns = [
    String(event.seq).padStart(5),
    event.at,
    about.padEnd(12),
    event.type.padEnd(22),
    detailOf(event) ?? '',
  ];
  return inert(columns.join('  ').trimEnd());
}

export const events = (program: Command) =>
  clientCommand(program, 'events [cluster]')
    .description('print the event log, or one cluster’s part of it')
    .option('-f, --follow', 'go on printing new events')
    .option('--from <seq>', 'start at this sequence', wholeNumber(0, Number.MAX_SAFE_INTEGER))
    .action((cluster: string | undefined, flags: ClientFlags & { follow?: boolean; from?: number }) =>
      withClient(flags, async (quorate, signal) => {
        try {
          for await (const event of quorate.events({
            cluster,
            fromSeq: flags.from,
            follow: flags.follow,
            signal,
          })) {
            if (!process.stdout.write(`${flags.json ? jsonLine(event) : lineOf(event)}\n`))
              await once(process.stdout, 'drain');
          }
        } catch (error) {
          // Ctrl-C is how following is meant to end.
          if (!(flags.follow && signal.aborted)) throw error;
        }
      }),
    );
