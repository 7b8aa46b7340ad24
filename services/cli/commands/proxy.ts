import type { Command } from 'commander';
import { ProxyAddress } from '../../../shared/contracts/listen.ts';
import { clientCommand, parsedBy, path } from '../flags.ts';

export const proxy = (program: Command) =>
  clientCommand(program, 'proxy <cluster>')
    .description('give clients one address for good, which leads to whichever members serve')
    .requiredOption(
      '--listen <address>',
      'where clients connect, such as 127.0.0.1:2379',
      parsedBy(ProxyAddress),
    )
    .option(
      '--dir <folder>',
      'where it keeps the endpoints, for a start with no control plane (default: in ~/.local/state/quorate)',
      path,
    )
    .action(async (cluster, flags) => (await import('./proxy-run.ts')).runProxyCommand(cluster, flags));
