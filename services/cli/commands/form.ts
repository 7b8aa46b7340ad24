import { type Command, Option } from 'commander';
import { doubtsAboutSet } from '../../../shared/apply/doubtful-settings.ts';
import { namesPoint, type Point } from '../../../shared/contracts/changes.ts';
import { UsageError } from '../../../shared/contracts/errors.ts';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { Name } from '../../../shared/contracts/names.ts';
import type { CommandBody } from '../../../shared/sdk/options.ts';
import { withWorkProgress } from '../../../shared/terminal/progress.ts';
import { type CaFlags, readCaFiles, withCaOptions } from '../ca-files.ts';
import { runChange } from '../change.ts';
import {
  acceptRewindOption,
  awaitHostsOption,
  type ChangeFlags,
  changeCommand,
  commaList,
  interval,
  lifetime,
  metricsPortOption,
  path,
  repeated,
  wholeNumber,
} from '../flags.ts';
import { withPointOptions } from '../point-in-time.ts';
import { resolveSnapshotSource, sendWithSnapshot } from '../snapshot-source.ts';

interface Flags extends ChangeFlags, CaFlags, Point {
  hosts?: string[];
  size?: number;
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

function buildFormBody(flags: Flags): CommandBody<'form'> {
  const { hosts, size, awaitHosts, tls, san, set, etcdVersion, acceptRewind } = flags;
  const schedule = {
    everyMs: flags.snapshotEvery,
    keep: flags.snapshotKeep,
    keepDaily: flags.snapshotKeepDaily,
  };
  return {
    hosts,
    size,
    witnesses: flags.witness,
    awaitHosts,
    tls,
    san,
    certTtlMs: flags.certTtl,
    set,
    etcdVersion,
    metricsPort: flags.metricsPort || undefined,
    snapshots: Object.values(schedule).some((it) => it !== undefined) ? schedule : undefined,
    acceptRewind,
  };
}

export const form = (program: Command) =>
  withCaOptions(
    withPointOptions(changeCommand(program, 'form <cluster>'))
      .description('form a cluster, and wait until every member votes')
      .option('--hosts <a,b,c>', 'the hosts of its members', commaList)
      .addOption(
        new Option('--size <count>', 'in place of --hosts: choose this many hosts, spread over the zones')
          .argParser(wholeNumber(1, LIMITS.members))
          .conflicts(['hosts', 'witness', 'awaitHosts']),
      )
      .option(
        '--witness <host>',
        'one of --hosts that votes, but is no endpoint and does not stay leader',
        commaList,
      )
      .addOption(awaitHostsOption())
      .addOption(
        new Option(
          '--tls <on|off>',
          'with off, members speak plain HTTP and ask nobody who they are (default: on)',
        ).choices(['on', 'off']),
      )
      .option(
        '--san <name>',
        "another name or address for the client ports, such as a load balancer's; may be repeated",
        commaList,
      )
      .option('--cert-ttl <duration>', "how long members' certificates last (default: 365d)", lifetime)
      .option('--set <flag=value>', 'a setting for etcd; may be repeated', repeated)
      .option('--etcd-version <version>', 'the version to run, such as 3.5, among those that the hosts offer')
      .addOption(metricsPortOption())
      .option('--snapshot-every <duration|off>', 'how often to take a snapshot (default: 1h)', interval)
      .option('--snapshot-keep <count>', 'how many of the newest to keep (default: 24)', wholeNumber(1, 1000))
      .option(
        '--snapshot-keep-daily <count>',
        'for how many earlier days to keep one each (default: 7)',
        wholeNumber(0, 1000),
      )
      .option(
        '--from-snapshot <id|file|cluster>',
        'start with the data of a stored snapshot, or of a file from "etcdctl snapshot save", or of a cluster at --to-revision or --to-time',
        path,
      )
      .addOption(acceptRewindOption()),
  ).action(async (cluster: string, flags: Flags) => {
    if (!flags.hosts && !flags.size)
      throw new UsageError(
        'form needs --hosts or --size',
        'Name the hosts with --hosts a,b,c, or let Quorate choose them with --size 3.',
      );
    const cas = await readCaFiles(flags);
    const { fromSnapshot: from, toRevision, toTime } = flags;
    const copy = namesPoint(flags)
      ? { fromCluster: Name.safeParse(from).data, toRevision, toTime }
      : undefined;
    if (copy && copy.fromCluster === undefined)
      throw new UsageError(
        'a copy at a point in time needs the name of the cluster to copy',
        'Give it as --from-snapshot CLUSTER.',
      );
    const source = copy || from === undefined ? undefined : await resolveSnapshotSource(from);
    return runChange(flags, {
      cluster,
      warnings: doubtsAboutSet(flags.set ?? []),
      showEndpoints: true,
      send(quorate, common, { signal }) {
        const body = { ...common, ...buildFormBody(flags), ...cas, ...copy };
        const send = (fromSnapshot: string | undefined, dryRun: boolean) =>
          withWorkProgress((onWork) =>
            quorate.send(cluster, 'form', { ...body, fromSnapshot, dryRun }, { signal, onWork }),
          );
        const { dryRun } = common;
        return source
          ? sendWithSnapshot(quorate, source, { cluster, dryRun, signal, send })
          : send(undefined, dryRun);
      },
    });
  });
