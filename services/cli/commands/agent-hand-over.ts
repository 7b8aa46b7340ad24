import { resolve } from 'node:path';
import type { Command } from 'commander';
import type { PortRange } from '../../../shared/contracts/address.ts';
import { escapeControls, print, printJson, printToStderr } from '../../../shared/terminal/print.ts';
import { EXIT } from '../exit.ts';

export const agentHandOver = (agent: Command) =>
  agent
    .command('hand-over')
    .description("as root, read this host's old etcd for an import, and stop it when the agent's turn comes")
    .option('--dir <folder>', "the agent's folder")
    .option('--ports <first-last>', "the agent's ports (default: 2379-2380)")
    .option('--read-only', 'only let the agent see how that etcd is run, and exit')
    .option('--json', 'print the result as JSON')
    .action(async (_: unknown, command: Command) => {
      // `agent` has flags of the same names, and so it is the one that parses them.
      const flags = command.optsWithGlobals<{
        dir: string;
        ports: PortRange;
        readOnly?: boolean;
        json?: boolean;
      }>();
      const { handOver } = await import('../../agent/import/system/hand-over.ts');
      const outcome = await handOver({
        dir: resolve(flags.dir),
        ports: flags.ports,
        readOnly: flags.readOnly ?? false,
        say: (line) => (flags.json ? printToStderr : print)(escapeControls(line)),
      });
      if (flags.json) printJson({ ok: outcome !== 'not-taken', outcome });
      if (outcome === 'not-taken') process.exitCode = EXIT.failed;
    });
