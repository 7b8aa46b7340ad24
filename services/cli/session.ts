import { hostname, userInfo } from 'node:os';
import { interruption } from '../../shared/runtime/signals.ts';
import type { Quorate } from '../../shared/sdk/client.ts';
import { connect } from '../../shared/sdk/connect.ts';
import type { ClientFlags } from './flags.ts';

/** Runs a command's work with a connection to the control plane. */
export async function withClient<T>(
  flags: ClientFlags,
  work: (quorate: Quorate, signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const signal = interruption();
  const quorate = await connect({ nats: flags.nats, credentials: flags.credentials, signal });
  try {
    return await work(quorate, signal);
  } finally {
    await quorate.close();
  }
}

/** Returns `user@host`, which the log records as the caller on an open bus. */
export function whoAmI(): string {
  try {
    return `${userInfo().username}@${hostname()}`.slice(0, 128);
  } catch {
    // A container's user often has no entry in the password file.
    return `uid ${process.getuid?.()}@${hostname()}`.slice(0, 128);
  }
}
