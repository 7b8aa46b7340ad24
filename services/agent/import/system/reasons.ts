import type { Reason } from '../../../../shared/contracts/errors.ts';
import { shellQuote } from '../../../../shared/terminal/print.ts';
import type { AgentOptions } from '../../host/options.ts';

export type ImportOptions = Pick<AgentOptions, 'host' | 'dir' | 'ports'>;
export type Purpose = 'read' | 'take-over';

export function rootCommand({ dir, ports }: ImportOptions, purpose: Purpose): string {
  const range = `${ports.first}-${ports.last}`;
  return ['quorate', 'agent', 'hand-over', '--dir', dir]
    .concat(range === '2379-2380' ? [] : ['--ports', range], purpose === 'read' ? ['--read-only'] : [])
    .map(shellQuote)
    .join(' ');
}

export const rootNeeded = (options: ImportOptions, purpose: Purpose, what: string): Reason => ({
  code: 'root-needed',
  host: options.host,
  message: `the agent on ${options.host} may not ${what}`,
  hint: `Run this as root on ${options.host}: ${rootCommand(options, purpose)}`,
});

export const notLinux = (host: string): Reason => ({
  code: 'etcd-unreadable',
  host,
  message: `Quorate can read a running etcd only on Linux, and ${host} runs ${process.platform}`,
  hint: 'Move the data in through a snapshot instead.',
});

export const etcdNotFound = (host: string, ports: string): Reason => ({
  code: 'etcd-not-found',
  host,
  message: `no etcd listens on ${ports} on ${host}`,
  hint: "Start etcd, or check that --ports is the same as the agent's, and covers the ports of that etcd.",
});

export const etcdEmbedded = (host: string, program: string): Reason => ({
  code: 'etcd-embedded',
  host,
  message: `the etcd on ${host} is a part of ${program}, and cannot run without that program`,
  hint: `Restore a snapshot of it into a new cluster, and have ${program} use that as an external etcd.`,
});

export const etcdUnreadable = (host: string, problem: string, hint: string): Reason => ({
  code: 'etcd-unreadable',
  host,
  message: `the etcd on ${host} ${problem}`,
  hint,
});

export const configChanged = (host: string, path: string): Reason => ({
  code: 'config-changed',
  host,
  message: `${path} on ${host} was modified after etcd had started, so it may not say how etcd runs`,
  hint: 'Check the file, and restart that etcd.',
});

export const supervisorUnknown = (host: string, problem: string, hint: string): Reason => ({
  code: 'supervisor-unknown',
  host,
  message: `the etcd on ${host} ${problem}`,
  hint,
});
