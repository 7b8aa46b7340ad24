import { type Command, Option } from 'commander';
import { BucketUrl } from '../../../shared/contracts/bucket.ts';
import { ListenAddress } from '../../../shared/contracts/listen.ts';
import {
  addresses,
  credentialsOption,
  natsBinOption,
  natsOption,
  parsedBy,
  path,
  repeated,
  withHttpOptions,
} from '../flags.ts';

const OWN_BUS_FLAGS = ['listen', 'advertise'];
const OUTSIDE_BUS_FLAGS = ['nats', 'credentials'];

/** Lists the flags whose environment variables do not apply to this server. */
function listIgnoredVariables(command: Command): string[] {
  const { listen, advertise, only } = command.opts();
  const given = (names: string[], source: string) =>
    names.filter((name) => command.getOptionValueSource(name) === source);
  // A controller ignores QUORATE_HTTP, so that it can share a file of variables with projectors.
  const ignored = only === 'controller' ? ['http'] : [];
  // A flag overrides a variable. If only variables conflict, those for the server's own bus win, since a shell may
  // have set the others for clients.
  if (given(OUTSIDE_BUS_FLAGS, 'cli').length > 0) ignored.push(...OWN_BUS_FLAGS);
  else if (listen || advertise) ignored.push(...OUTSIDE_BUS_FLAGS);
  return given(ignored, 'env');
}

export const server = (program: Command) =>
  withHttpOptions(program.command('server'))
    .description(
      'run the control plane: a controller, a projector and, unless --nats names one, a nats-server with its access control',
    )
    .option(
      '--http-cert <file>',
      'serve HTTP over TLS with this certificate and its chain, in PEM; a renewal needs no restart',
      path,
    )
    .option('--http-key <file>', 'the key of that certificate, in PEM', path)
    .requiredOption('--dir <folder>', 'where it keeps the event log', path)
    .addOption(natsOption('use this NATS server, which must have JetStream on'))
    .addOption(credentialsOption('how to get onto that NATS server'))
    .option(
      '--listen <address>',
      'where its own nats-server listens (default: 127.0.0.1:4222)',
      parsedBy(ListenAddress),
    )
    .option(
      '--advertise <name>',
      'a name or address at which hosts reach its own nats-server; may be repeated (default: that of --listen)',
      addresses,
    )
    .option(
      '--secret-file <file>',
      'what all its keys and passwords follow from; made at the first start (default: secret in --dir)',
      path,
    )
    .option(
      '--snapshot-dir <folder>',
      'where snapshots are kept, or wait for the --snapshot-store; without that, servers share one (default: snapshots in --dir)',
      path,
    )
    .option(
      '--snapshot-store <s3://bucket/prefix>',
      "keep snapshots, changes and the server's own backups in this bucket, encrypted; see the AWS_ variables",
      parsedBy(BucketUrl),
    )
    .option(
      '--backup-recipient <age1...>',
      'also encrypt to this public key of age; may be repeated',
      repeated,
    )
    .option('--snapshot-hook <program>', 'a program to run on each stored snapshot, given its path', path)
    .addOption(natsBinOption())
    .addOption(
      new Option(
        '--replicas <count>',
        'on a NATS cluster, keep at least this many copies of the event log (default: as it is, or 1)',
      ).choices(['1', '3', '5']),
    )
    .addOption(new Option('--only <part>', 'run just this part').choices(['controller', 'projector']))
    .option('--json', 'log JSON even on a terminal')
    .action(async (flags, command: Command) => {
      await (await import('../../server/server.ts')).runServer({
        ...flags,
        ...Object.fromEntries(listIgnoredVariables(command).map((flag) => [flag, undefined])),
      });
    });
