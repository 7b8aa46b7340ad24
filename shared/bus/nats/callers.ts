import { randomUUID } from 'node:crypto';
import type { Msg, NatsConnection, Payload, Subscription } from 'nats';
import { z } from 'zod';
import { type Caller, Role } from '../../contracts/access.ts';
import { parseBody } from '../../contracts/parse.ts';
import { subjects } from '../../contracts/subjects.ts';
import { BusError, type Message } from '../bus.ts';
import { connectionOf } from '../departures.ts';

// On a secured bus each host and person has an account of their own, whose imports put the role and the name into
// the subject of all that it sends. Only the control plane's account sees those subjects.

const NO_RESPONDERS = 503;

/** Undoes {@link subjects.from}. */
export function callerIn(inner: string): { caller: Caller; subject: string } | undefined {
  const [, , role, name = '', ...rest] = inner.split('.');
  const known = Role.safeParse(role).data;
  return known && { caller: { role: known, name }, subject: ['quorate', ...rest].join('.') };
}

const RequestInfo = z.object({ server: z.string(), id: z.number() });

/** nats-server writes this header itself as a message passes an import, and names the connection if the import shares it. */
function connectionIn({ headers }: Msg): string | undefined {
  const info = parseBody(RequestInfo, headers?.get('Nats-Request-Info') ?? '');
  return info.ok ? connectionOf(info.value.server, info.value.id) : undefined;
}

/** A chunk of a snapshot is never read as text, so the body is decoded only for a handler that asks. */
export const deliveryOf = (
  message: Msg,
  from: Pick<Message, 'subject' | 'caller'>,
  reply: Message['reply'],
): Message => ({
  subject: from.subject,
  caller: from.caller,
  bytes: message.data,
  get body() {
    return message.string();
  },
  get connection() {
    return from.caller && connectionIn(message);
  },
  reply,
});

/** The host whose agent a subject leads to, if it does. */
export const hostBehind = (subject: string): string | undefined =>
  /^quorate\.agent\.([^.]+)\.[^.]+\.[^.]+$/.exec(subject)?.[1];

/**
 * Asks an agent, which can answer only under its own prefix. An import of each host's service would allow any inbox,
 * but nats-server compares every import with every other: 4 s for each reload at 1,000 hosts, against 0.3 s.
 */
export function askHost(
  nats: NatsConnection,
  host: string,
  subject: string,
  body: Payload,
  timeoutMs: number,
  ended: AbortSignal,
): Promise<Msg> {
  const reply = subjects.answer(host, randomUUID());
  return new Promise((resolve, reject) => {
    const subscriptions: Subscription[] = [];
    const settle = (outcome: Msg | BusError) => {
      clearTimeout(timer);
      ended.removeEventListener('abort', lost);
      for (const subscription of subscriptions) subscription.unsubscribe();
      if (outcome instanceof BusError) reject(outcome);
      else resolve(outcome);
    };
    const lost = () => settle(new BusError('the connection was lost'));
    const timer = setTimeout(() => settle(new BusError('no answer in time')), timeoutMs);
    ended.addEventListener('abort', lost);
    // The server itself answers on the plain subject, when nobody listens.
    for (const inbox of [subjects.from('host', host, reply), reply]) {
      subscriptions.push(
        nats.subscribe(inbox, {
          callback: (error, message) => {
            const unheard = error || message.headers?.code === NO_RESPONDERS;
            settle(unheard ? new BusError('nothing is listening') : message);
          },
        }),
      );
    }
    nats.publish(subject, body, { reply });
  });
}
