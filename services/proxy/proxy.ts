import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { hostPort } from '../../shared/contracts/address.ts';
import { errnoCode, errorMessage, QuorateError } from '../../shared/contracts/errors.ts';
import type { Listen } from '../../shared/contracts/listen.ts';
import type { ClusterView } from '../../shared/contracts/views.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import { ignore } from '../../shared/runtime/ignore.ts';
import { Notifier } from '../../shared/runtime/notifier.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import { Backends, type Targets } from './backends.ts';
import { Hold } from './hold.ts';
import { dial, isGrpc, Relay, readFirstBytes, SOCKET_OPTIONS } from './relay.ts';

/** How often the connections to members that are to be left are checked for a quiet moment. */
const LEAVE_EVERY_MS = 50;

export interface Proxy {
  update(targets: Targets): void;
  /** Notes the stops and the move of leadership that are imminent. They pass quickly, so they are not stored. */
  notePlans(view: Pick<ClusterView, 'stopping' | 'movingLeader'>): void;
  /** Resolves once the runtime's signal has aborted and all connections are closed. */
  stopped: Promise<void>;
}

/** Listens on one address, and passes each connection to a member, without reading or changing what is sent. */
export async function startProxy({ address, port }: Listen, { clock, log, signal }: Runtime): Promise<Proxy> {
  const backends = new Backends(clock);
  const clients = new Map<Socket, Relay | undefined>();
  const holdChanged = new Notifier(clock);
  const hold = new Hold(clock, (isOn) => {
    for (const it of clients.values()) it?.hold(isOn);
    holdChanged.notify();
  });

  let stopping: string[] = [];

  /** A member that is about to stop sends its gRPC clients away itself, which, unlike a close, puts no call at risk. */
  const shouldLeave = ({ url, isGrpc }: Relay): boolean =>
    !hold.isOn && backends.shouldLeave(url) && !(isGrpc && stopping.includes(url));

  async function relay(client: Socket): Promise<void> {
    const first = await readFirstBytes(client);
    // Without TLS, the first bytes may be a whole call.
    if (hold.isOn) await holdChanged.listen()(Infinity, signal);
    const urls = backends.rank();
    for (const url of urls) {
      if (client.destroyed) break;
      const member = await dial(url, first, { own, isLastResort: url === urls.at(-1) }).catch((error) => {
        if (backends.noteFailure(url)) log.warn(`cannot use ${url}: ${errorMessage(error)}`);
      });
      if (!member) continue;
      backends.noteSuccess(url);
      if (client.destroyed) member.destroy();
      else clients.set(client, new Relay(url, client, member, isGrpc(first)));
      if (hold.isOn) clients.get(client)?.hold(true);
      return;
    }
    client.destroy();
  }

  const server = createServer(SOCKET_OPTIONS, (client) => {
    clients.set(client, undefined);
    // A client that resets its connection is no fault of the proxy's.
    client.on('error', ignore).on('close', () => clients.delete(client));
    relay(client).catch(() => client.destroy());
  });
  await once(server.listen({ host: address, port }), 'listening').catch((error) => {
    throw new QuorateError({
      code: errnoCode(error) === 'EADDRINUSE' ? 'port-busy' : 'port-forbidden',
      message: `the proxy cannot listen on ${hostPort(address, port)} (${errnoCode(error)})`,
      hint: 'Give --listen a free port, on an address of this machine.',
    });
  });
  const own = server.address() as AddressInfo;
  // Running out of descriptors fails one connection, and must not end the others.
  server.on('error', (error) => log.warn(`cannot accept a connection: ${errorMessage(error)}`));

  async function run(): Promise<void> {
    while (!signal.aborted) {
      for (const it of clients.values()) {
        if (it && shouldLeave(it)) it.leaveIfQuiet();
        else it?.stay();
      }
      await sleep(clock, LEAVE_EVERY_MS, signal);
    }
    for (const client of clients.keys()) client.destroy();
    await once(server.close(), 'close');
  }
  return {
    update: (targets) => backends.update(targets),
    notePlans(view) {
      stopping = view.stopping ?? [];
      hold.update(view.movingLeader ?? false);
    },
    stopped: run(),
  };
}
