import type { Command } from 'commander';
import { runChange } from '../change.ts';
import { type ChangeFlags, changeCommand, commaList, lifetime, repeated, wholeNumber } from '../flags.ts';

interface Flags extends ChangeFlags {
  hosts: string[];
  witness?: string[];
  awaitHosts?: boolean;
  tls?: 'on' | 'off';
  san?: string[];
  certTtl?: number;
  set?: string[];
  etcdVersion?: string;
  metricsPort?: number;
}

export const form = (program: Command) =>
  changeCommand(program, 'form <cluster>')
    .description('form a cluster, and wait until every member votes')
    .requiredOption('--hosts <a,b,c>', 'the hosts of its members', commaList)
    .option(
      '--witness <host>',
      'one of --hosts that only votes: it is no endpoint, and does not stay leader',
      commaList,
    )
    .option('--await-hosts', 'accept hosts whose agents have not registered yet')
    .option('--tls <on|off>', 'with off, members speak plain HTTP and ask nobody who they are (default: on)')
    .option(
      '--san <name>',
      'another name or address for the client ports, such as a load balancer’s; may be repeated',
      commaList,
    )
    .option('--cert-ttl <duration>', 'how long members’ certificates last (default: 365d)', lifetime)
    .option('--set <flag=value>', 'a setting for etcd; may be repeated', repeated)
    .option('--etcd-version <version>', 'the version to run, such as 3.5, among those that the hosts offer')
    .option(
      '--metrics-port <port>',
      'serve etcd’s /metrics and /health there, over plain HTTP',
      wholeNumber(1, 65_535),
    )
    .action((cluster: string, flags: Flags) => {
      const { hosts, witness: witnesses, awaitHosts, tls, san, certTtl: certTtlMs, set, etcdVersion } = flags;
      return runChange(flags, {
        cluster,
        showEndpoints: true,
        send: (quorate, common, options) =>
          quorate.send(
            cluster,
            'form',
            {
              ...common,
              hosts,
              witnesses,
              awaitHosts,
              tls,
              san,
              certTtlMs,
              set,
              etcdVersion,
              metricsPort: flags.metricsPort,
            },
            options,
          ),
      });
    });
