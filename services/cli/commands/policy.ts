import { type Command, Option } from 'commander';
import type { AutopilotView } from '../../../shared/contracts/autopilot.ts';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import { colorsFor, escapeControls, print, printJson, table } from '../../../shared/terminal/print.ts';
import { changeCluster, UNCHANGED } from '../change.ts';
import { type ChangeFlags, changeCommand, waitOrOff } from '../flags.ts';
import { actText, nextLines, policyPairs, sparesLine } from '../output/autopilot.ts';
import { whoAmI, withClient } from '../session.ts';

interface Flags extends ChangeFlags {
  replaceAfter?: number;
  autoDefrag?: 'on' | 'off';
  autoMoveLeader?: 'on' | 'off';
  continuousBackup?: 'on' | 'off';
}

const switchOption = (flag: string, description: string) =>
  new Option(`${flag} <on|off>`, description).choices(['on', 'off']);

function policyLines(autopilot: AutopilotView): string[] {
  const colors = colorsFor(process.stdout);
  const section = (title: string, lines: string[]) =>
    lines.length > 0 ? ['', colors.bold(title), ...lines] : [];
  return [
    ...table([['POLICY', 'VALUE'], ...policyPairs(autopilot.policy)]),
    '',
    sparesLine(autopilot),
    ...section('Next:', nextLines(autopilot, colors)),
    ...section(
      'Latest acts:',
      autopilot.recent.map((act) => escapeControls(`  ${act.at}  ${actText(act)}`)),
    ),
  ];
}

async function showOrChange(cluster: string, flags: Flags): Promise<void> {
  const change = {
    replaceAfterMs: flags.replaceAfter,
    autoDefrag: flags.autoDefrag && flags.autoDefrag === 'on',
    autoMoveLeader: flags.autoMoveLeader && flags.autoMoveLeader === 'on',
    continuousBackup: flags.continuousBackup && flags.continuousBackup === 'on',
  };
  const isChange = Object.values(change).some((value) => value !== undefined);
  if (isChange && flags.dryRun) return changeCluster(flags, cluster, 'policy', change);
  await withClient(flags, async (quorate, signal) => {
    const body = { id: flags.id, by: whoAmI(), ...change };
    const { wait: _, ...accepted } = isChange
      ? await quorate.send(cluster, 'policy', body, { signal })
      : UNCHANGED;
    const { autopilot } = await quorate.cluster(cluster, { signal });
    if (!autopilot) {
      throw new QuorateError({
        code: 'forbidden',
        message: `the server does not show the policy of ${cluster}`,
        hint: 'Use the credentials of a viewer or an operator, and a server of this release.',
      });
    }
    if (flags.json) printJson({ ...accepted, ...autopilot });
    else print(...policyLines(autopilot));
  });
}

export const policy = (program: Command) =>
  changeCommand(program, 'policy <cluster>')
    .description('show or change what the autopilot may do, and what it will do next')
    .option(
      '--replace-after <duration|off>',
      'how long a member is down before a spare replaces it: 10s or more (at first: 10m)',
      waitOrOff,
    )
    .addOption(
      switchOption('--auto-defrag', 'defragment when it is worth it, and clear NOSPACE (at first: on)'),
    )
    .addOption(
      switchOption('--auto-move-leader', 'move leadership off a slow disk or a broken link (at first: on)'),
    )
    .addOption(switchOption('--continuous-backup', 'save the changes between snapshots (at first: on)'))
    .action(showOrChange);
