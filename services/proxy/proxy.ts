import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { hostPort } from '../../shared/contracts/address.ts';
import { errnoCode, errorMessage, QuorateError } from '../../shared/contracts/errors.ts';
import type { Listen } from '../../shared/contracts/listen.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import { Backends, type Targets } from './backends.ts';
import { dial, Relay, SOCKET_OPTIONS } from './relay.ts';

/** How often the connections to members that are to be left are checked for a quiet moment. */
const LEAVE_EVERY_MS = 50;
/** A client that sends nothing for this long is a port scan or a health check. */
const FIRST_BYTES_MS = 30_000;

export interface Proxy {
  update(targets: Targets): void;
  /** Resolves once the runtime's signal has aborted and all connections are closed. */
  stopped: Promise<void>;
}

/** Listens on one address, and passes each connection to a member, without reading or changing what is sent. */
export async function startProxy({ address, port }: Listen, { clock, log, signal }: Runtime): Promise<Proxy> {
  const backends = new Backends(clock);
  const clients = new Map<Socket, Relay | undefined>();
  const failing = new Set<string>();

  async function relay(client: Socket): Promise<void> {
    await once(client, 'readable', { signal: AbortSignal.timeout(FIRST_BYTES_MS) });
    const first: Buffer | null = client.read();
    const urls = backends.rank();
    for (const url of urls) {
      if (!first || client.destroyed) break;
      const member = await dial(url, first, url === urls.at(-1)).catch((error) => {
        backends.noteFailure(url);
        if (!failing.has(url)) log.warn(`cannot use ${url}: ${errorMessage(error)}`);
        failing.add(url);
      });
      if (!member) continue;
      failing.delete(url);
      if (client.destroyed) member.destroy();
      else clients.set(client, new Relay(url, client, member));
      return;
    }
    client.destroy();
  }

  const server = createServer(SOCKET_OPTIONS, (client) => {
    clients.set(client, undefined);
    // A client that resets its connection is no fault of the proxy's.
    client.on('error', Boolean).on('close', () => clients.delete(client));
    relay(client).catch(() => client.destroy());
  });
  await once(server.listen({ host: address, port }), 'listening').catch((error) => {
    throw new QuorateError({
      code: errnoCode(error) === 'EADDRINUSE' ? 'port-busy' : 'port-forbidden',
      message: `the proxy cannot listen on ${hostPort(address, port)} (${errnoCode(error)})`,
      hint: 'Give --listen a free port, on an address of this machine.',
    });
  });
  // Running out of descriptors fails one connection, and must not end the others.
  server.on('error', (error) => log.warn(`cannot accept a connection: ${errorMessage(error)}`));

  async function run(): Promise<void> {
    while (!signal.aborted) {
      for (const it of clients.values()) if (it && backends.isToBeLeft(it.url)) it.closeIfQuiet();
      await sleep(clock, LEAVE_EVERY_MS, signal);
    }
    for (const client of clients.keys()) client.destroy();
    await once(server.close(), 'close');
  }
  return { update: (targets) => backends.update(targets), stopped: run() };
}
