import { z } from 'zod';
import { Address, Port } from '../../../shared/contracts/address.ts';
import { quote } from '../../../shared/contracts/parse.ts';

export interface Listen {
  address: string;
  port: number;
}

export const DEFAULT_LISTEN: Listen = { address: '127.0.0.1', port: 4222 };

/** `HOST:PORT`, `[::1]:PORT`, or either part alone. */
export const ListenAddress = z.string().transform((text, context): Listen => {
  const [, host = text, port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(text) ?? /^()(\d+)$/.exec(text) ?? [];
  const listen = z
    .object({ address: Address, port: Port })
    .safeParse({ address: host || DEFAULT_LISTEN.address, port: Number(port ?? DEFAULT_LISTEN.port) });
  if (listen.success && text !== '') return listen.data;
  context.addIssue(`${quote(text)} is not an address and port, such as 10.0.0.5:4222`);
  return z.NEVER;
});
