import type { Command } from 'commander';
import { Condition } from '../../../shared/contracts/conditions.ts';
import { print, printJson } from '../../../shared/terminal/print.ts';
import { type ClientFlags, clientCommand, parsedBy, timeoutOption } from '../flags.ts';
import { withClient } from '../session.ts';

const CONDITIONS = `
Conditions:
  available          writes work
  healthy            every wanted member is a voter that is up
  settled            etcd's membership is the wanted one, and no operation is open
  voters=N           etcd lists exactly N voters
  members=N          etcd lists exactly N members, learners counted
  hosts=a,b          etcd lists exactly these, all as voters
  member/HOST=STAGE  the host's member is at this stage (accepted, started: or past it)`;

export const wait = (program: Command) =>
  clientCommand(program, 'wait <cluster>')
    .description(
      'wait until etcd confirms that all the conditions hold at once; the cluster need not exist yet',
    )
    .requiredOption(
      '--for <conditions...>',
      'what to wait for; may be repeated',
      (text, earlier: string[] = []) => [...earlier, parsedBy(Condition)(text).text],
    )
    .addOption(timeoutOption())
    .addHelpText('after', CONDITIONS)
    .action((cluster: string, flags: ClientFlags & { for: string[]; timeout: number }) =>
      withClient(flags, async (quorate, signal) => {
        const view = await quorate.wait(cluster, flags.for, { timeoutMs: flags.timeout, signal });
        if (flags.json) printJson(view);
        else print(`Confirmed for ${view.name}: ${flags.for.join(' ')}`);
      }),
    );
