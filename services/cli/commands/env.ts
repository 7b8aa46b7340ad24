import type { Command } from 'commander';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import { type ClientFlags, clientCommand } from '../flags.ts';
import { withClient } from '../session.ts';
import { print, printJson, shellQuote } from '../terminal.ts';

export const env = (program: Command) =>
  clientCommand(program, 'env <cluster>')
    .description('print the variables that point etcdctl at a cluster: eval "$(quorate env NAME)"')
    .action((cluster: string, flags: ClientFlags) =>
      withClient(flags, async (quorate, signal) => {
        const { name, endpoints } = await quorate.cluster(cluster, { signal });
        if (endpoints.length === 0) {
          // With no endpoints set, etcdctl would talk to whatever listens on its default port.
          throw new QuorateError({
            code: 'no-endpoints',
            message: `${name} has no endpoint yet, since none of its members votes`,
            hint: `Wait for one with: quorate wait ${name} --for available`,
          });
        }
        const variables = { ETCDCTL_ENDPOINTS: endpoints.join(',') };
        if (flags.json) printJson(variables);
        else print(...Object.entries(variables).map(([key, value]) => `export ${key}=${shellQuote(value)}`));
      }),
    );
