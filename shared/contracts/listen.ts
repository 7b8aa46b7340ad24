import * as z from 'zod';
import { Address, Port } from './address.ts';
import { quote } from './parse.ts';

export interface Listen {
  address: string;
  port: number;
}

export const DEFAULT_LISTEN: Listen = { address: '127.0.0.1', port: 4222 };
export const DEFAULT_HTTP: Listen = { address: '127.0.0.1', port: 8379 };

/** Parses `HOST:PORT`, `[::1]:PORT`, or either part alone. */
function parseListen(text: string, usual: Listen, context: z.RefinementCtx): Listen {
  const [, host = text, port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(text) ?? /^()(\d+)$/.exec(text) ?? [];
  const listen = z
    .object({ address: Address, port: Port })
    .safeParse({ address: host || usual.address, port: Number(port ?? usual.port) });
  if (listen.success && text !== '') return listen.data;
  context.addIssue(`${quote(text)} is not an address and port, such as 10.0.0.5:${usual.port}`);
  return z.NEVER;
}

export const ListenAddress = z
  .string()
  .transform((text, context) => parseListen(text, DEFAULT_LISTEN, context));

export const HttpAddress = z
  .string()
  .transform((text, context) =>
    text.toLowerCase() === 'off' ? 'off' : parseListen(text, DEFAULT_HTTP, context),
  );

export const ProxyAddress = z
  .string()
  .transform((text, context) => parseListen(text, { address: '127.0.0.1', port: 2379 }, context));
