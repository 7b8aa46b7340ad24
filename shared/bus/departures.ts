import * as z from 'zod';
import { readEntry } from '../contracts/log.ts';
import { parseBody } from '../contracts/parse.ts';
import { subjects } from '../contracts/subjects.ts';
import { type Bus, type Message, stopAll } from './bus.ts';

/**
 * How a caller has gone. `unsure` follows an outage of this service's own connection, during which it may have missed
 * disconnections. If the bus was restarted, every caller has been disconnected.
 */
export type Departure = 'disconnected' | 'revoked' | 'unsure';
export type Sender = Pick<Message, 'caller' | 'connection'>;

/** The event that nats-server publishes when a client's connection ends. */
const Disconnection = z.object({
  server: z.object({ name: z.string() }),
  client: z.object({ id: z.number() }),
});

/** Identifies a connection across the bus. The id alone does not, because each node numbers its own connections. */
export const connectionKey = (node: string, id: number): string => `${id} at ${node}`;

type Listener = (departure: Departure) => void;

/** Tells a service when a caller has gone, so that it can free what it holds for it. An open bus has no callers. */
export class Departures {
  readonly close: () => void;
  readonly #byName = new Map<string, Set<Listener>>();
  readonly #byConnection = new Map<string, Set<Listener>>();

  constructor(bus: Bus) {
    this.close = stopAll(
      bus.subscribe(subjects.disconnected('*'), ({ body }) => {
        const event = parseBody(Disconnection, body, Infinity);
        if (!event.ok) return;
        const { server, client } = event.value;
        notifyAll(this.#byConnection.get(connectionKey(server.name, client.id)), 'disconnected');
      }),
      // An external bus keeps a revoked caller connected until a person reloads it, so the log is watched too.
      bus.subscribe(subjects.accessEvent('*'), ({ subject, body }) => {
        const reading = readEntry({ seq: 0, subject, body });
        if (reading.kind === 'access' && reading.event.type === 'access.revoked')
          notifyAll(this.#byName.get(reading.event.name), 'revoked');
        if (reading.kind === 'later-access') notifyAll(this.#byName.get(reading.grant.name), 'revoked');
      }),
      bus.onConnect(() => {
        for (const listeners of [...this.#byName.values()]) notifyAll(listeners, 'unsure');
      }),
    );
  }

  /** Calls `listener` with each departure of this sender, until the returned function is called. */
  watch({ caller, connection }: Sender, listener: Listener): () => void {
    return stopAll(
      addListener(this.#byName, caller?.name, listener),
      addListener(this.#byConnection, connection, listener),
    );
  }
}

function notifyAll(listeners: Set<Listener> | undefined, departure: Departure): void {
  for (const listener of [...(listeners ?? [])]) listener(departure);
}

function addListener(
  index: Map<string, Set<Listener>>,
  key: string | undefined,
  listener: Listener,
): () => void {
  if (key === undefined) return () => undefined;
  const listeners = index.get(key) ?? new Set();
  index.set(key, listeners.add(listener));
  return () => {
    if (listeners.delete(listener) && listeners.size === 0) index.delete(key);
  };
}
