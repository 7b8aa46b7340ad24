import type { Command } from 'commander';
import { path, wholeNumber, withHttpOptions } from '../flags.ts';

export const dev = (program: Command) =>
  withHttpOptions(program.command('dev'))
    .description('run everything on this machine, with a cluster named demo')
    .option(
      '--hosts <count>',
      'how many agents to run; demo is formed on the first three (default: 3)',
      wholeNumber(1, 26),
    )
    .option('--dir <folder>', 'where it keeps everything (default: ~/.local/state/quorate/dev)', path)
    .option('--once', 'stop after writing and reading a key')
    .option('--json', 'print the result as JSON')
    .action(async (flags) => (await import('../../server/dev.ts')).runDev(flags));
