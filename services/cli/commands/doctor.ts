import type { Command } from 'commander';
import type { Finding } from '../../../shared/contracts/doctor.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { hasCode, QuorateError } from '../../../shared/contracts/errors.ts';
import { interruption } from '../../../shared/runtime/signals.ts';
import { count } from '../../../shared/runtime/words.ts';
import { Quorate } from '../../../shared/sdk/client.ts';
import { connectBus } from '../../../shared/sdk/connect.ts';
import {
  type Colors,
  colorsFor,
  escapeControls,
  print,
  printJson,
  table,
} from '../../../shared/terminal/print.ts';
import { examineAccess } from '../doctor/access.ts';
import { examineBus } from '../doctor/bus.ts';
import { examineClusters } from '../doctor/clusters.ts';
import { distinctReasons } from '../doctor/findings.ts';
import { examineHosts } from '../doctor/hosts.ts';
import { EXIT } from '../exit.ts';
import { type ClientFlags, clientCommand } from '../flags.ts';
import { bulletLines } from '../output/wording.ts';

const TITLES: Record<Finding['area'], string> = {
  'control-plane': 'Control plane',
  host: 'Hosts',
  cluster: 'Clusters',
};

const EXIT_CODES = `
Exit codes:
  0 nothing is wrong, 1 something is, 4 the bus is unreachable.`;

const withCode = (reason: Reason): Reason => ({ ...reason, message: `[${reason.code}] ${reason.message}` });

function reportLines(findings: Finding[], colors: Colors): string[] {
  const section = (title: string, lines: string[]) =>
    lines.length > 0 ? [colors.bold(title), ...lines, ''] : [];
  const overview = Object.entries(TITLES).flatMap(([area, title]) => {
    const rows = findings
      .filter((finding) => finding.area === area)
      .map(({ name, summary, problems }) => [
        problems.length > 0 ? colors.red('  FAIL') : colors.green('  ok  '),
        name,
        escapeControls(summary),
      ]);
    return section(title, table(rows));
  });
  const notes = distinctReasons(findings.flatMap(({ notes }) => notes));
  const problems = distinctReasons(findings.flatMap(({ problems }) => problems));
  return [
    ...overview,
    ...section('Notes', bulletLines(notes, colors)),
    colors.bold(
      problems.length > 0 ? `What to do (${count(problems.length, 'problem')})` : 'Nothing is wrong.',
    ),
    ...bulletLines(problems.map(withCode), colors),
  ];
}

/** An operator who is confined to some clusters may not examine the hosts or the control plane. */
async function examineOwnClusters(quorate: Quorate, signal: AbortSignal): Promise<Finding[]> {
  // Of the callers that may not command hosts, only such an operator may list grants.
  await quorate.access.list({ signal }).catch((error) => {
    if (!hasCode(error, 'forbidden')) throw error;
    throw new QuorateError({ ...error.toJSON(), message: 'doctor needs the credentials of an operator' });
  });
  const summary = 'confined to some clusters, so the hosts and the control plane are not checked';
  return [
    { area: 'control-plane', name: 'access', summary, problems: [], notes: [] },
    ...(await examineAccess(quorate, signal)),
    ...(await examineClusters(await quorate.clusters({ signal }), quorate, signal)),
  ];
}

async function collectFindings(flags: ClientFlags): Promise<Finding[]> {
  const signal = interruption();
  const bus = await connectBus({ nats: flags.nats, credentials: flags.credentials, signal });
  const quorate = new Quorate(bus);
  try {
    const { findings, views } = await examineBus(bus, quorate, signal);
    if (!views) return findings;
    const controllerAnswers = findings.some(
      ({ name, problems }) => name === 'controller' && problems.length === 0,
    );
    return [
      ...findings,
      ...(await examineAccess(quorate, signal)),
      ...(await examineHosts(views.hosts, bus, signal)),
      ...(await examineClusters(views.clusters, controllerAnswers ? quorate : undefined, signal)),
    ];
  } catch (error) {
    if (!hasCode(error, 'forbidden')) throw error;
    return await examineOwnClusters(quorate, signal);
  } finally {
    await quorate.close();
  }
}

export const doctor = (program: Command) =>
  clientCommand(program, 'doctor')
    .description('check the bus, every host and every cluster now, and say what to do')
    .addHelpText('after', EXIT_CODES)
    .action(async (flags: ClientFlags) => {
      const findings = await collectFindings(flags);
      const [error] = findings.flatMap(({ problems }) => problems);
      process.exitCode = error ? EXIT.failed : EXIT.done;
      if (flags.json) printJson({ ok: !error, error, findings });
      else print(...reportLines(findings, colorsFor(process.stdout)));
    });
