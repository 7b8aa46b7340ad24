import { once } from 'node:events';
import type { Command } from 'commander';
import type { Reason } from '../../../shared/contracts/errors.ts';
import type { LogPage } from '../../../shared/contracts/etcd-log.ts';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { Id, Name } from '../../../shared/contracts/names.ts';
import { logGap } from '../../../shared/reasons/host-files.ts';
import { escapeControls, jsonLine, printToStderr, printWarnings } from '../../../shared/terminal/print.ts';
import { type ClientFlags, clientCommand, parsedBy, wholeNumber } from '../flags.ts';
import { withClient } from '../session.ts';

interface LogsFlags extends ClientFlags {
  follow?: boolean;
  lines?: number | 'all';
  member?: string;
}

const lineCount = (text: string) => (text === 'all' ? text : wholeNumber(0, LIMITS.logLines)(text));

/** Tabs stay, because they indent Go's stack traces and can hide nothing. */
const escapeLine = (line: string): string => line.split('\t').map(escapeControls).join('\t');

const showLogs = (cluster: string, host: string, flags: LogsFlags): Promise<void> =>
  withClient(flags, async (quorate, signal) => {
    const { follow, lines, json } = flags;
    let last: LogPage | undefined;
    let lastOutage: string | undefined;
    const onOutage = (reason: Reason) => {
      if (follow && reason.code !== lastOutage)
        printWarnings([{ ...reason, hint: `${reason.hint} (Still following.)` }]);
      lastOutage = reason.code;
    };
    try {
      for await (const page of quorate.logs(cluster, host, {
        follow,
        lines,
        member: flags.member,
        signal,
        onOutage,
      })) {
        const { member } = page;
        if (page.gap) printWarnings([logGap(host)]);
        if (last && last.member !== member)
          printToStderr(`${host} has a new member, ${member}. Its log follows.`);
        last = page;
        lastOutage = undefined;
        const text = page.lines.map(
          (line) => `${json ? jsonLine({ cluster, host, member, line }) : escapeLine(line)}\n`,
        );
        if (!process.stdout.write(text.join(''))) await once(process.stdout, 'drain', { signal });
      }
    } catch (error) {
      // Ctrl-C is the normal way to end --follow.
      if (follow && signal.aborted) return;
      throw signal.aborted ? signal.reason : error;
    }
    if (last?.left)
      printToStderr(`The member ${last.member} on ${host} has left ${cluster}, and its log ends here.`);
  });

export const logs = (program: Command) =>
  clientCommand(program, 'logs')
    .description("print the log of a member's etcd, also of one that has died or left")
    .argument('<cluster>', "the cluster's name", parsedBy(Name))
    .argument('<host>', "the member's host", parsedBy(Name))
    .option('-f, --follow', 'go on printing new lines, until the member has left')
    .option('-n, --lines <count|all>', 'begin this many lines before the end (default: 1000)', lineCount)
    .option('--member <id>', 'an earlier member on that host, as "set-aside list" names it', parsedBy(Id))
    .action(showLogs);
