import type { Command } from 'commander';
import { errorMessage } from '../../../shared/contracts/errors.ts';
import type { ClusterView } from '../../../shared/contracts/views.ts';
import { escapeControls, print, printJson } from '../../../shared/terminal/print.ts';
import { type ClientFlags, clientCommand } from '../flags.ts';
import { withClient } from '../session.ts';

/** The states of a monitoring plugin. The index of each is its exit code. */
export const CHECK_STATES = ['OK', 'WARNING', 'CRITICAL', 'UNKNOWN'] as const;
type MonitoringState = (typeof CHECK_STATES)[number];

export const CHECK_UNKNOWN = CHECK_STATES.indexOf('UNKNOWN');

const EXIT_CODES = `
Exit codes:
  0 healthy, 1 degraded or at risk, 2 unavailable or forming, 3 unknown or any error.
  A cluster is at risk if members from before a restore may serve or did, or if the server cannot store events.`;

/**
 * With these warnings, clients may be writing to old members of a healthy cluster, nothing can repair it, or it is
 * healthy only at this moment.
 */
const AT_RISK_CODES = [
  'old-majority-unaccounted',
  'old-member-served',
  'server-disk-full',
  'log-unwritable',
  'member-flapping',
];

export function monitoringState({
  health,
  warnings = [],
}: Pick<ClusterView, 'health'> & Partial<Pick<ClusterView, 'warnings'>>): MonitoringState {
  switch (health) {
    case 'healthy':
      return warnings.some(({ code }) => AT_RISK_CODES.includes(code)) ? 'WARNING' : 'OK';
    case 'degraded':
      return 'WARNING';
    case 'forming':
    case 'unavailable':
      return 'CRITICAL';
    case 'unknown':
      return 'UNKNOWN';
  }
}

/** Replaces `|`, because monitoring systems read what follows it as performance data. */
const printLine = (state: MonitoringState, text: string): void =>
  print(`${state}: ${escapeControls(text).replaceAll('|', '/')}`);

/** Prints a failure on stdout, which is all that a monitoring system shows. */
export const printCheckFailure = (error: unknown): void =>
  printLine('UNKNOWN', errorMessage(error).replace(/^error: |\n.*/gs, ''));

export const check = (program: Command) =>
  clientCommand(program, 'check <cluster>')
    .description("for monitoring: say a cluster's health in one line and in the exit code")
    .addHelpText('after', EXIT_CODES)
    .action((cluster: string, flags: ClientFlags) =>
      withClient(flags, async (quorate, signal) => {
        const view = await quorate.cluster(cluster, { signal });
        const { name, health, available, failureTolerance, summary, warnings } = view;
        const reasons = view.members.flatMap(({ reason }) => reason ?? []);
        const state = monitoringState(view);
        process.exitCode = CHECK_STATES.indexOf(state);
        if (flags.json)
          return printJson({ name, state, health, available, failureTolerance, summary, reasons, warnings });
        const codes = [...reasons, ...warnings].map(({ code, host }) => (host ? `${host}: ${code}` : code));
        printLine(state, codes.length > 0 ? `${summary} (${[...new Set(codes)].join(', ')})` : summary);
      }),
    );
