import { createConnection } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import * as z from 'zod';
import { errnoCode } from '../../contracts/errors.ts';
import { parseBody } from '../../contracts/parse.ts';
import { TIMING } from '../../contracts/timing.ts';
import { BusError } from '../bus.ts';
import { parseHostPorts } from './login.ts';

/** Each node is probed this much later than the one before it in the list. */
const STAGGER_MS = 100;
const MAX_INFO_CHARS = 64 * 1024;

/** The name of a nats-server that Quorate runs itself, and whose settings are therefore known. */
export const OWN_BUS = 'quorate-own-bus';

const ServerInfo = z.object({
  server_name: z.string(),
  version: z.string(),
  tls_verify: z.boolean().optional(),
});
export type ServerInfo = z.infer<typeof ServerInfo>;

/** Reads the INFO line that a NATS server sends to anyone who connects, before TLS and authentication. */
export function readServerInfo(url: string, signal?: AbortSignal): Promise<ServerInfo> {
  const [, host = '', port] = /^\[?(.*?)\]?:(\d+)$/.exec(parseHostPorts(url)[0] ?? '') ?? [];
  return new Promise((resolve, reject) => {
    const socket = createConnection({ host, port: Number(port), signal });
    const fail = (why: string) => {
      reject(new BusError(why));
      socket.destroy();
    };
    const timer = setTimeout(() => fail('no answer in time'), TIMING.requestTimeoutMs);
    let text = '';
    socket.on('error', (error) =>
      fail(errnoCode(error) === 'ECONNREFUSED' ? 'connection refused' : error.message),
    );
    socket.on('close', () => {
      clearTimeout(timer);
      fail('what answers is no NATS server');
    });
    socket.setEncoding('utf8').on('data', (chunk) => {
      text += chunk;
      if (!text.includes('\n') && text.length < MAX_INFO_CHARS) return;
      const info = parseBody(ServerInfo, /^INFO (.*)/.exec(text)?.[1] ?? '', Infinity);
      if (info.ok) resolve(info.value);
      socket.destroy();
    });
  });
}

/**
 * Returns the first of these nodes to respond. nats.js would wait out its timeout on each node that is frozen or behind
 * a dead link, and then leave that socket open, which keeps the process from exiting.
 */
export async function findResponsiveNode(urls: string[]): Promise<string> {
  const found = new AbortController();
  const { signal } = found;
  const probe = async (url: string, index: number) => {
    if (index > 0) await delay(index * STAGGER_MS, undefined, { signal });
    await readServerInfo(url, signal);
    return url;
  };
  return Promise.any(urls.map(probe))
    .catch(({ errors }: AggregateError) => Promise.reject(errors[0]))
    .finally(() => found.abort());
}
