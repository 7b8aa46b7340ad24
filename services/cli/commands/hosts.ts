import type { Command } from 'commander';
import { ALL_CAPABILITIES, FIRST_RELEASE } from '../../../shared/contracts/capabilities.ts';
import type { HostView } from '../../../shared/contracts/views.ts';
import { checkAgents } from '../../../shared/domain/engine/capabilities.ts';
import {
  colorsFor,
  escapeControls,
  print,
  printJson,
  printWarnings,
  table,
  toned,
} from '../../../shared/terminal/print.ts';
import { runChange } from '../change.ts';
import { type ChangeFlags, type ClientFlags, changeCommand, clientCommand } from '../flags.ts';
import { withClient } from '../session.ts';

/** Returns one line for each release, since all agents of a release have the same capabilities. */
function capabilityLines(views: HostView[]): string[] {
  const lines = views.flatMap(({ agentVersion, capabilities = [] }) =>
    agentVersion
      ? escapeControls(`Capabilities of ${agentVersion}: ${capabilities.join(', ') || 'none'}`)
      : [],
  );
  return lines.length > 0 ? ['', ...new Set(lines)] : [];
}

function spareText(clusters: string[] = []): string {
  if (clusters.length === 0) return '';
  return clusters.includes('*') ? ', spare' : `, spare for ${clusters.join(',')}`;
}

function hostLines(views: HostView[]): string[] {
  if (views.length === 0)
    return [
      'No host has registered. Make a token with "quorate access token", and on each host run: quorate agent --join TOKEN --dir DIR',
    ];
  const colors = colorsFor(process.stdout);
  const hasZones = views.some(({ zone }) => zone);
  const rows = views.map(
    ({ name, online, drained, zone, spareFor, agentVersion, address, ports, etcdVersions, clusters }) => [
      name,
      toned(online ? 'online' : 'offline', colors) + (drained ? ', drained' : '') + spareText(spareFor),
      ...(hasZones ? [zone ?? '-'] : []),
      address,
      `${ports.first}-${ports.last}`,
      online ? escapeControls(agentVersion ?? FIRST_RELEASE) : '-',
      escapeControls(etcdVersions.join(', ')) || '-',
      clusters.join(', ') || '-',
    ],
  );
  return table([
    ['HOST', 'AGENT', ...(hasZones ? ['ZONE'] : []), 'ADDRESS', 'PORTS', 'QUORATE', 'ETCD', 'CLUSTERS'],
    ...rows,
  ]);
}

export function hosts(program: Command): void {
  const parent = clientCommand(program, 'hosts')
    .description('list the hosts whose agents have registered')
    .action((flags: ClientFlags) =>
      withClient(flags, async (quorate, signal) => {
        const views = await quorate.hosts({ signal });
        if (flags.json) return printJson(views);
        print(...hostLines(views), ...capabilityLines(views));
        printWarnings(views.flatMap(({ warnings }) => warnings));
        const agents = views.filter(({ online }) => online).map((view) => ({ ...view, host: view.name }));
        const outdated = checkAgents(ALL_CAPABILITIES, agents);
        if (outdated) printWarnings([outdated], 'note');
      }),
    );
  changeCommand(parent, 'forget <host>')
    .description('take a host that is gone for good off the list')
    .action((host: string, _: unknown, command: Command) =>
      runChange(command.optsWithGlobals<ChangeFlags>(), {
        outcome: `${host.toLowerCase()} is forgotten.`,
        send: (quorate, common, options) => quorate.sendToHost(host, 'forget', common, options),
      }),
    );
}
