import { type Command, Option } from 'commander';
import { ListenAddress } from '../../../shared/contracts/listen.ts';
import { addresses, credentialsOption, natsOption, parsedBy, path, withHttpOptions } from '../flags.ts';

export const server = (program: Command) =>
  withHttpOptions(program.command('server'))
    .description(
      'run the control plane: a controller, a projector and, unless --nats names one, a nats-server',
    )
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
      'where snapshots are kept; several servers share one (default: snapshots in --dir)',
      path,
    )
    .option('--snapshot-hook <program>', 'a program to run on each stored snapshot, given its path', path)
    .option(
      '--nats-bin <file>',
      'the nats-server program to run (default: the one on PATH, else one is fetched)',
      path,
    )
    .addOption(
      new Option(
        '--replicas <count>',
        'on a NATS cluster, keep at least this many copies of the event log (default: as it is, or 1)',
      ).choices(['1', '3', '5']),
    )
    .addOption(new Option('--only <part>', 'run just this part').choices(['controller', 'projector']))
    .option('--json', 'log JSON even on a terminal')
    .action(async (flags, command: Command) => {
      const given = (names: string[], source: string) =>
        names.filter((name) => command.getOptionValueSource(name) === source);
      const [own, outside] = [
        ['listen', 'advertise'],
        ['nats', 'credentials'],
      ];
      // A flag overrides a variable. If only variables conflict, those for the server's own bus win, since a shell may
      // have set the others for clients.
      const joins = given(outside, 'cli').length > 0;
      const inherited = joins
        ? given(own, 'env')
        : flags.listen || flags.advertise
          ? given(outside, 'env')
          : [];
      // A controller ignores QUORATE_HTTP, so that it can share a file of variables with projectors.
      if (flags.only === 'controller') inherited.push(...given(['http'], 'env'));
      await (await import('../../server/server.ts')).runServer({
        ...flags,
        ...Object.fromEntries(inherited.map((flag) => [flag, undefined])),
      });
    });
