import type { Command } from 'commander';
import type { CommandBody } from '../../../shared/sdk/client.ts';
import { runChange } from '../change.ts';
import { UsageError } from '../exit.ts';
import {
  acceptRewindOption,
  type ChangeFlags,
  changeCommand,
  commaList,
  interval,
  lifetime,
  repeated,
  wholeNumber,
} from '../flags.ts';
import { sendFrom, sourceOf } from '../snapshot-source.ts';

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
  snapshotEvery?: number;
  snapshotKeep?: number;
  snapshotKeepDaily?: number;
  fromSnapshot?: string;
  acceptRewind?: boolean;
}

function bodyOf(flags: Flags): CommandBody<'form'> {
  const { hosts, awaitHosts, tls, san, set, etcdVersion, metricsPort, acceptRewind } = flags;
  const schedule = {
    everyMs: flags.snapshotEvery,
    keep: flags.snapshotKeep,
    keepDaily: flags.snapshotKeepDaily,
  };
  return {
    hosts,
    witnesses: flags.witness,
    awaitHosts,
    tls,
    san,
    certTtlMs: flags.certTtl,
    set,
    etcdVersion,
    metricsPort,
    snapshots: Object.values(schedule).some((it) => it !== undefined) ? schedule : undefined,
    acceptRewind,
  };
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
    .option('--snapshot-every <duration|off>', 'how often to take a snapshot (default: 1h)', interval)
    .option('--snapshot-keep <n>', 'how many of the latest to keep (default: 24)', wholeNumber(1, 1000))
    .option(
      '--snapshot-keep-daily <n>',
      'for how many days to keep one more (default: 7)',
      wholeNumber(0, 1000),
    )
    .option(
      '--from-snapshot <file|id>',
      'start with the data of a file from "etcdctl snapshot save", or of a stored snapshot',
    )
    .addOption(acceptRewindOption())
    .action(async (cluster: string, flags: Flags) => {
      if (flags.fromSnapshot === '') throw new UsageError('--from-snapshot cannot be empty');
      const source = flags.fromSnapshot === undefined ? undefined : await sourceOf(flags.fromSnapshot);
      return runChange(flags, {
        cluster,
        showEndpoints: true,
        send(quorate, common, { signal }) {
          const send = (fromSnapshot: string | undefined, dryRun: boolean) =>
            quorate.send(cluster, 'form', { ...common, ...bodyOf(flags), fromSnapshot, dryRun }, { signal });
          const { dryRun } = common;
          return source
            ? sendFrom(quorate, source, { cluster, dryRun, signal, send })
            : send(undefined, dryRun);
        },
      });
    });
