import { resolve } from 'node:path';
import { withoutSecrets } from '../../../shared/sdk/local.ts';
import { provide } from '../binaries/index.ts';
import { UsageError } from '../exit.ts';
import { interruption } from '../session.ts';
import { DEFAULT_LISTEN, type Listen } from './listen.ts';
import { createLogger } from './logger.ts';
import { secretOf } from './secret-file.ts';
import { type Part, type Stack, withStack } from './stack.ts';

interface Flags {
  dir: string;
  nats?: string;
  listen?: Listen;
  natsBin?: string;
  secretFile?: string;
  only?: Part;
  json?: boolean;
}

export async function runServer(flags: Flags): Promise<void> {
  if (flags.nats && flags.listen)
    throw new UsageError(
      '--listen is for the server’s own bus, and --nats names another',
      'Pass one of the two.',
    );
  // An unset variable in a unit file would otherwise mean the current folder.
  if ([flags.dir, flags.secretFile].includes(''))
    throw new UsageError('--dir and --secret-file cannot be empty');
  const logger = createLogger(flags);
  const dir = resolve(flags.dir);

  async function startOwnBus(stack: Stack): Promise<string> {
    const listen = flags.listen ?? DEFAULT_LISTEN;
    const fetching = { onProgress: (line: string) => logger.info(line), signal: stack.ending };
    const binary = flags.natsBin ?? (await provide(['nats-server'], fetching))['nats-server'];
    if (!/^(127\.|::1$|localhost$)/.test(listen.address)) {
      logger.warn(
        `the bus asks for no credentials: whoever can reach port ${listen.port} controls every cluster`,
      );
    }
    return stack.startBus(binary, dir, listen);
  }

  await withStack(logger, interruption(), async (stack) => {
    if (!flags.nats) await stack.claim(dir);
    const secret = await secretOf(dir, flags.secretFile);
    const url = flags.nats || (await startOwnBus(stack));
    await stack.startControlPlane(url, secret, flags.only && [flags.only]);
    logger.info({ nats: withoutSecrets(url) }, `ready on ${withoutSecrets(url)}`);
    await stack.ended();
  });
}
