import { type Command, Option } from 'commander';
import { Address, PortRangeText } from '../../../shared/contracts/address.ts';
import { Name } from '../../../shared/contracts/names.ts';
import {
  clusterPatterns,
  credentialsOption,
  joinOption,
  natsOption,
  parsedBy,
  path,
  paths,
} from '../flags.ts';
import { agentHandOver } from './agent-hand-over.ts';
import { agentStatus } from './agent-status.ts';
import { agentStop } from './agent-stop.ts';

export function agent(program: Command): void {
  const command = program
    .command('agent')
    .description("run this host's agent, which starts and watches its etcd members")
    .option(
      '--host <name>',
      "the name of this host (default: the one in its credentials, or with --join the machine's)",
      parsedBy(Name),
    )
    .requiredOption('--dir <folder>', 'where it keeps assignments and logs', path)
    .addOption(natsOption())
    .addOption(credentialsOption("this host's credentials file, which may be replaced while the agent runs"))
    .addOption(
      joinOption(
        'get credentials with the output of "access token", unless the host has some, and keep them in --dir',
      ),
    )
    .option(
      '--address <ip|name>',
      "what peers and clients dial (default: the host's only address)",
      parsedBy(Address),
    )
    .option(
      '--listen-address <ip>',
      'what etcd binds, if --address reaches this host through NAT',
      parsedBy(Address),
    )
    .addOption(
      new Option('--ports <first-last>', 'the ports for members, two for each')
        .argParser(parsedBy(PortRangeText))
        .default({ first: 2379, last: 2380 }, '2379-2380'),
    )
    .option('--zone <name>', 'the rack, room or site whose hosts may fail together', parsedBy(Name))
    .option('--spare', 'let this host replace a member that stays down, with nobody being asked')
    .option(
      '--spare-for <names>',
      'the same, only for these clusters, such as prod,team-a-*',
      clusterPatterns,
    )
    .option('--etcd-dir <folder>', "where members' data lies (default: etcd/ in --dir)", path)
    .option('--require-mount <path>', 'start no member, and write nothing there, until this is mounted', path)
    .option('--etcd-bin <file>', 'an etcd program; may be repeated (default: the one on PATH)', paths)
    .option('--etcd-cgroup <folder>', "move each etcd to this control group, out of the agent's own", path)
    .option(
      '--stop-members',
      'when told to end, stop its members too: for a container, which would kill them',
    )
    .option('--json', 'log JSON even on a terminal')
    .action(async (flags) => (await import('./agent-run.ts')).runAgentCommand(flags));
  agentStatus(command);
  agentStop(command);
  agentHandOver(command);
}
