import type { Entry } from '../contracts/log.ts';
import { Fleet, type FleetPart } from '../domain/model/fleet.ts';

/** The state after folding the log up to some entry. It only saves time, and may be lost at any moment. */
interface Checkpoint {
  fleet: Fleet;
  /**
   * Two entries whose random ids identify the log: the last that a controller wrote, and the very last. The very last
   * alone proves nothing, since it may be junk, or an event that an agent would append again to another log.
   */
  landmarks: Entry[];
}

/** Holds one checkpoint as a list of JSON values. Its methods throw on failure. */
export interface CheckpointStore {
  /** The next checkpoint is due after this many entries, but not before this much time has passed. */
  readonly every: { entries: number; ms: number };
  /** Yields nothing if there is no checkpoint. The values are valid only if the iteration ends without an error. */
  read(): AsyncIterable<unknown>;
  /** Replaces the checkpoint atomically. */
  write(values: unknown[]): Promise<void>;
}

type Value = FleetPart | Pick<Checkpoint, 'landmarks'>;

/** Captures the fleet synchronously, so the fleet may change while the checkpoint is written. */
export const saveCheckpoint = (store: CheckpointStore, { fleet, landmarks }: Checkpoint): Promise<void> =>
  store.write([{ landmarks }, ...fleet.parts()] satisfies Value[]);

export async function loadCheckpoint(store: CheckpointStore): Promise<Checkpoint> {
  const checkpoint: Checkpoint = { fleet: new Fleet(), landmarks: [] };
  // A store returns only what this same build wrote, so the values need no validation.
  for await (const value of store.read() as AsyncIterable<Value>) {
    if ('landmarks' in value) checkpoint.landmarks = value.landmarks;
    else checkpoint.fleet.restore(value);
  }
  return checkpoint;
}
