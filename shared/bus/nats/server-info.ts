import { createConnection } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import { z } from 'zod';
import { errnoOf } from '../../contracts/errors.ts';
import { parseBody } from '../../contracts/parse.ts';
import { TIMING } from '../../contracts/timing.ts';
import { BusError } from '../bus.ts';
import { authoritiesIn } from './login.ts';

/** Each node is probed this much later than the one before it in the list. */
const STAGGER_MS = 100;
const LONGEST_GREETING = 64 * 1024;

/** The name of a nats-server that Quorate runs itself, and whose settings are therefore known. */
export const OWN_BUS = 'quorate-own-bus';

const Greeting = z.object({
  server_name: z.string(),
  version: z.string(),
  tls_verify: z.boolean().optional(),
});
export type Greeting = z.infer<typeof Greeting>;

/** Reads the INFO line that a NATS server sends to anyone who connects, before TLS and authentication. */
export function greetingOf(url: string, signal?: AbortSignal): Promise<Greeting> {
  const [, host = '', port] = /^\[?(.*?)\]?:(\d+)$/.exec(authoritiesIn(url)[0] ?? '') ?? [];
  return new Promise((resolve, reject) => {
    const socket = createConnection({ host, port: Number(port), signal });
    const fail = (why: string) => {
      reject(new BusError(why));
      socket.destroy();
    };
    const timer = setTimeout(() => fail('no answer in time'), TIMING.requestTimeoutMs);
    let text = '';
    socket.on('error', (error) =>
      fail(errnoOf(error) === 'ECONNREFUSED' ? 'connection refused' : error.message),
    );
    socket.on('close', () => {
      clearTimeout(timer);
      fail('what answers is no NATS server');
    });
    socket.setEncoding('utf8').on('data', (chunk) => {
      text += chunk;
      if (!text.includes('\n') && text.length < LONGEST_GREETING) return;
      const greeting = parseBody(Greeting, /^INFO (.*)/.exec(text)?.[1] ?? '', Infinity);
      if (greeting.ok) resolve(greeting.value);
      socket.destroy();
    });
  });
}

/**
 * Returns the first of these nodes to respond. nats.js would wait out its timeout on each node that is frozen or behind
 * a dead link, and then leave that socket open, which keeps the process from exiting.
 */
export async function firstAwake(urls: string[]): Promise<string> {
  const found = new AbortController();
  const { signal } = found;
  const greet = async (url: string, index: number) => {
    if (index > 0) await delay(index * STAGGER_MS, undefined, { signal });
    await greetingOf(url, signal);
    return url;
  };
  return Promise.any(urls.map(greet))
    .catch(({ errors }: AggregateError) => Promise.reject(errors[0]))
    .finally(() => found.abort());
}
