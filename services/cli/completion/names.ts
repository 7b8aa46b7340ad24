import { homedir } from 'node:os';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import { Name } from '../../../shared/contracts/names.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { abortable } from '../../../shared/runtime/abort.ts';
import { connect } from '../../../shared/sdk/connect.ts';
import type { BusChoice } from '../../../shared/sdk/locate-bus.ts';
import type { ListNames } from './suggest.ts';
import type { NameKind } from './values.ts';

async function query(kind: NameKind, { nats, credentials }: BusChoice, signal: AbortSignal) {
  // A shell does not expand the words that it completes.
  const quorate = await connect({ nats, credentials: credentials?.replace(/^~(?=\/)/, homedir), signal });
  try {
    return await quorate[kind]({ signal });
  } finally {
    await quorate.close();
  }
}

/** Asks the control plane. Without a prompt answer there are no names, since an error would spoil the user's line. */
export const listNames: ListNames = async (kind, bus) => {
  const signal = AbortSignal.timeout(TIMING.completionMs);
  try {
    const views = await abortable(query(kind, bus, signal), signal);
    // bash inserts a candidate without quoting it.
    return views.map(({ name }) => name).filter((name) => Name.safeParse(name).success);
  } catch (error) {
    if (signal.aborted || error instanceof QuorateError) return [];
    throw error;
  }
};
