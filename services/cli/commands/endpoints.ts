import type { Command } from 'commander';
import { servingEndpoints } from '../../../shared/sdk/etcd.ts';
import { escapeControls, print, printJson } from '../../../shared/terminal/print.ts';
import { type Delivery, deliverEndpoints } from '../endpoints-file.ts';
import { type ClientFlags, clientCommand, path } from '../flags.ts';
import { withClient } from '../session.ts';

interface Flags extends ClientFlags, Delivery {
  watch?: boolean;
}

export const endpoints = (program: Command) =>
  clientCommand(program, 'endpoints <cluster>')
    .description("print the client URLs of a cluster's voters, separated by commas")
    .option('--watch', 'keep running, and print them again whenever they change')
    .option('--out <file>', 'also write them to this file, if it has others', path)
    .option(
      '--exec <command>',
      'run this in a shell when they have changed, with them in QUORATE_ENDPOINTS',
      path,
    )
    .action(async (cluster: string, flags: Flags) => {
      if (flags.watch) return (await import('./endpoints-watch.ts')).watchEndpoints(cluster, flags);
      await withClient(flags, async (quorate, signal) => {
        const view = await quorate.cluster(cluster, { signal });
        const urls = servingEndpoints(view);
        const changed = await deliverEndpoints(flags, view.name, urls, signal);
        if (flags.json)
          printJson({
            ok: true,
            cluster: view.name,
            endpoints: urls,
            tls: view.tls,
            ...(flags.out && { changed }),
          });
        else print(escapeControls(urls.join(',')));
      });
    });
