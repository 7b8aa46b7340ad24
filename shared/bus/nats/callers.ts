import { randomUUID } from 'node:crypto';
import type { Msg, NatsConnection, Payload, Subscription } from 'nats';
import * as z from 'zod';
import { type Caller, Role } from '../../contracts/access.ts';
import { hasLimits } from '../../contracts/grant-limits.ts';
import { parseBody } from '../../contracts/parse.ts';
import { subjects } from '../../contracts/subjects.ts';
import type { Login } from '../../domain/access/callers.ts';
import { BusError, type Message } from '../bus.ts';
import { connectionKey } from '../departures.ts';

// On a secured bus, each host and person has its own NATS account, whose imports add the caller's role and name to the
// subject of everything that it sends. Only the control plane's account sees those subjects.

const NO_RESPONDERS = 503;

const LIMITED = 'limited-';

/**
 * Returns the token that stands for a grant's role in the subjects of its messages. A grant with limits has its own, so
 * that a server that has yet to read those limits, or is too old to know of any, does not serve it without them.
 */
export const roleToken = (grant: Caller): string =>
  hasLimits(grant) ? `${LIMITED}${grant.role}` : grant.role;

/** Splits a subject made by {@link subjects.from} into the sender and the original subject. */
export function parseCallerSubject(inner: string): { caller: Login; subject: string } | undefined {
  const [, , token = '', name = '', ...rest] = inner.split('.');
  const limited = token.startsWith(LIMITED);
  const role = Role.safeParse(limited ? token.slice(LIMITED.length) : token).data;
  return (
    role && { caller: { role, name, ...(limited && { limited }) }, subject: ['quorate', ...rest].join('.') }
  );
}

/** The subjects in a caller's account to which its consumers may deliver. */
export const CALLERS_INBOX = /^(?=.{0,256}$)_INBOX(\.[^\s.*>\p{C}]+)+$/u;

/**
 * Returns the subject on which to answer a caller. nats-server replaces the reply subject of a request, but leaves that
 * of a pull or an acknowledgement as the caller wrote it, which could be any subject of the control plane.
 */
export function findInbox(from: { caller: Login; subject: string }, reply = ''): string | undefined {
  if (!from.subject.startsWith(subjects.consumerTraffic(''))) return reply || undefined;
  return CALLERS_INBOX.test(reply) ? subjects.toInbox(from.caller.name, reply) : undefined;
}

const RequestInfo = z.object({ server: z.string(), id: z.number() });

/** Reads the sender's connection from a header that nats-server itself writes, if the import shares that detail. */
function readConnection({ headers }: Msg): string | undefined {
  const info = parseBody(RequestInfo, headers?.get('Nats-Request-Info') ?? '');
  return info.ok ? connectionKey(info.value.server, info.value.id) : undefined;
}

/** Converts a NATS message. The body is decoded only on demand, because a snapshot's chunks are never read as text. */
export const toMessage = (
  message: Msg,
  from: Pick<Message, 'subject' | 'caller' | 'inbox'>,
  reply: Message['reply'],
): Message => ({
  subject: from.subject,
  caller: from.caller,
  inbox: from.inbox,
  bytes: message.data,
  get body() {
    return message.string();
  },
  get connection() {
    return from.caller && readConnection(message);
  },
  reply,
});

/** Returns the host whose agent serves this subject, or undefined if it is not an agent's subject. */
export const parseAgentSubject = (subject: string): string | undefined =>
  /^quorate\.agent\.([^.]+)\.[^.]+\.[^.]+$/.exec(subject)?.[1];

/**
 * Sends a request to an agent, which can answer only under its own prefix. Importing a service from each host would
 * allow any inbox, but nats-server compares every import with every other: a reload at 1,000 hosts would take 4 s
 * instead of 0.3 s.
 */
export function requestFromAgent(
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
    // When nobody is listening, the server itself answers on the subject without the host's prefix.
    for (const inbox of [subjects.from('host', host, reply), reply]) {
      subscriptions.push(
        nats.subscribe(inbox, {
          callback: (error, message) => {
            const noResponders = error || message.headers?.code === NO_RESPONDERS;
            settle(noResponders ? new BusError('nothing is listening') : message);
          },
        }),
      );
    }
    nats.publish(subject, body, { reply });
  });
}
