import { join } from 'node:path';
import type { Command } from 'commander';
import { ROOT_USER } from '../../../shared/contracts/certificates.ts';
import type { ClusterView } from '../../../shared/contracts/views.ts';
import { caKeyMissing } from '../../../shared/operations/import/reasons.ts';
import type { Quorate } from '../../../shared/sdk/client.ts';
import { servingEndpoints } from '../../../shared/sdk/etcd.ts';
import { stateFolder } from '../../../shared/sdk/local-servers.ts';
import { print, printJson, printWarnings, shellQuote } from '../../../shared/terminal/print.ts';
import { ensureCertificateFiles } from '../certificate-files.ts';
import { type ClientFlags, clientCommand } from '../flags.ts';
import { withClient } from '../session.ts';

/** A person's certificate is short-lived, because nothing tracks where it goes. `quorate env` renews it when it is due. */
const TTL_MS = 7 * 24 * 60 * 60 * 1000;

async function tlsVariables(
  quorate: Quorate,
  view: ClusterView,
  signal: AbortSignal,
): Promise<Record<string, string>> {
  if (view.tls === 'off') return {};
  if (view.imported && !view.ca) {
    printWarnings([
      {
        ...caKeyMissing(view.name, view.hosts),
        hint: 'Set ETCDCTL_CACERT, ETCDCTL_CERT and ETCDCTL_KEY as before.',
      },
    ]);
    return {};
  }
  const folder = join(stateFolder(), 'certificates', `${view.name}.${view.incarnation}`);
  const request = { name: ROOT_USER, folder, ttlMs: TTL_MS, cn: true, transient: true };
  const { ca, cert, key } = await ensureCertificateFiles(quorate, view, request, signal);
  return { ETCDCTL_CACERT: ca, ETCDCTL_CERT: cert, ETCDCTL_KEY: key };
}

export const env = (program: Command) =>
  clientCommand(program, 'env <cluster>')
    .description('print the variables that let etcdctl use a cluster: eval "$(quorate env NAME)"')
    .action((cluster: string, flags: ClientFlags) =>
      withClient(flags, async (quorate, signal) => {
        const view = await quorate.cluster(cluster, { signal });
        const variables = {
          ETCDCTL_ENDPOINTS: servingEndpoints(view).join(','),
          ...(await tlsVariables(quorate, view, signal)),
        };
        if (flags.json) printJson(variables);
        else print(...Object.entries(variables).map(([key, value]) => `export ${key}=${shellQuote(value)}`));
      }),
    );
