import type { Command } from 'commander';
import { servingEndpoints } from '../../../shared/sdk/etcd.ts';
import { escapeControls, print, printJson } from '../../../shared/terminal/print.ts';
import { type ClientFlags, clientCommand } from '../flags.ts';
import { withClient } from '../session.ts';

export const endpoints = (program: Command) =>
  clientCommand(program, 'endpoints <cluster>')
    .description("print the client URLs of a cluster's voters, separated by commas")
    .action(async (cluster: string, flags: ClientFlags) => {
      const view = await withClient(flags, (quorate, signal) => quorate.cluster(cluster, { signal }));
      const urls = servingEndpoints(view);
      if (flags.json) printJson({ ok: true, cluster: view.name, endpoints: urls, tls: view.tls });
      else print(escapeControls(urls.join(',')));
    });
