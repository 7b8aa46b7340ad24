import type { Bus } from '../../../shared/bus/bus.ts';
import type { Destination } from '../../../shared/bus/nats/login.ts';
import type { Credentials } from '../../../shared/contracts/access.ts';
import { errorMessage } from '../../../shared/contracts/errors.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import { Channel } from '../../../shared/sdk/channel.ts';
import { rewriteCredentials, saveHostRenewal } from '../../../shared/sdk/renewed-credentials.ts';
import { ServerSecret } from '../../../shared/sdk/secret.ts';
import type { AgentOptions } from './options.ts';

/** Fetches and stores the host's new credentials whenever a rotation of the server's secret asks for that. */
export async function followSecretRotations(
  { host, dir }: AgentOptions,
  bus: Bus,
  locate: () => Promise<Destination>,
  { clock, random, log, signal }: Runtime,
): Promise<void> {
  const secret = new ServerSecret(new Channel(bus, clock, random, signal));
  let isRenewing = false;
  let lastFailure: string | undefined;

  async function store(fresh: Credentials): Promise<void> {
    const { credentials, file } = await locate();
    if (!credentials || !file) return;
    await saveHostRenewal(dir, credentials, fresh);
    const where = await rewriteCredentials(file, credentials, fresh).then(
      () => file,
      (error) => `${dir}, since it cannot rewrite ${file}: ${errorMessage(error)}`,
    );
    log.info(`stored its new credentials in ${where}`);
  }

  async function renew(): Promise<void> {
    if (isRenewing) return;
    isRenewing = true;
    try {
      const { credentials } = await locate();
      if (credentials) await secret.renew(credentials, store);
    } catch (error) {
      if (errorMessage(error) !== lastFailure)
        log.warn(`cannot renew its credentials yet: ${errorMessage(error)}`);
      lastFailure = errorMessage(error);
    }
    isRenewing = false;
  }

  const unsubscribe = bus.subscribe(subjects.renewCredentials(host), () => void renew());
  await sleep(clock, Infinity, signal);
  unsubscribe();
}
