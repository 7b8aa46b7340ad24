import { Command } from 'commander';
import { runBareClients } from './bare-clients.ts';
import { echo } from './echo.ts';
import { flood } from './flood.ts';
import { runHosts } from './hosts.ts';

// This program runs the processes that `test/support/fleet.ts` starts beside a real server. `dir` is the site's folder.
const program = new Command('node dist/tools/fleet.js');
program.command('hosts <dir> <first> <count>').action((dir, first, count) => runHosts(dir, +first, +count));
program
  .command('bare-clients <dir> <first> <count>')
  .action((dir, first, count) => runBareClients(dir, +first, +count));
program.command('echo <dir>').action(echo);
program
  .command('flood <dir> <cluster> <host> <perSecond>')
  .action((dir, cluster, host, perSecond) => flood(dir, cluster, host, +perSecond));
await program.parseAsync();
