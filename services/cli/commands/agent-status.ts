import { resolve } from 'node:path';
import type { Command } from 'commander';
import { count } from '../../../shared/runtime/words.ts';
import {
  type Colors,
  colorsFor,
  escapeControls,
  print,
  printJson,
  table,
  toned,
} from '../../../shared/terminal/print.ts';
import { type LocalStatus, type MemberStatus, readAgentStatus } from '../../agent/host/status.ts';

interface Flags {
  dir: string;
  requireMount?: string;
  json?: boolean;
}

function memberLines(member: MemberStatus, colors: Colors): string[] {
  const { cluster, id, stage, retired, etcdPid, reason, dataFolder, log, undelivered } = member;
  const etcd = etcdPid === null ? 'etcd is not running' : `etcd runs (pid ${etcdPid})`;
  const stages = undelivered.map(({ type }) => type.replace('member.', '')).join(', ');
  const facts = {
    member: id,
    reason: reason && `${reason.message} [${reason.code}]`,
    hint: reason?.hint,
    data: dataFolder,
    log,
    undelivered: undelivered.length > 0 && `${count(undelivered.length, 'event')} (${stages})`,
  };
  return [
    '',
    `${colors.bold(cluster)}: ${retired && stage !== 'released' ? 'retired' : `${toned(stage, colors)}, ${etcd}`}`,
    ...table(
      Object.entries(facts).flatMap(([label, value]) =>
        value ? [[`  ${label}`, escapeControls(value)]] : [],
      ),
    ),
  ];
}

function statusLines({ host, pid, members }: LocalStatus, colors: Colors): string[] {
  const agent =
    pid === null ? 'is not running, so the stages are those that it last saw' : `runs (pid ${pid})`;
  const ordered = members.toSorted((a, b) => Number(a.retired) - Number(b.retired));
  return [
    colors.bold(`The agent of ${host} ${agent}.`),
    ...(members.length === 0 ? ['It has no members.'] : ordered.flatMap((it) => memberLines(it, colors))),
  ];
}

export const agentStatus = (agent: Command) =>
  agent
    .command('status')
    .description("show this host's members and their reasons, with no bus")
    .option('--dir <folder>', "the agent's folder")
    .option('--require-mount <path>', "the agent's own, to explain a folder that is missing")
    .option('--json', 'print the result as JSON')
    .action(async (_: unknown, command: Command) => {
      const { dir, requireMount, json } = command.optsWithGlobals<Flags>();
      const status = await readAgentStatus(resolve(dir), requireMount && resolve(requireMount));
      if (json) printJson(status);
      else print(...statusLines(status, colorsFor(process.stdout)));
    });
