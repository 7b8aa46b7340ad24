import type { Entry } from '../contracts/log.ts';
import { Fleet, type FleetPart } from '../domain/model/fleet.ts';

/** The log, folded up to some entry. It only saves time, and may be lost at any moment. */
export interface Checkpoint {
  fleet: Fleet;
  /**
   * The entries that it ends on, with their random ids: the last that a controller wrote, and the very last. That may
   * be junk, or an event that its author would append again to another log, so by itself it proves nothing.
   */
  landmarks: Entry[];
}

/** Holds one checkpoint, as values that JSON can carry. Its methods throw if they cannot. */
export interface CheckpointStore {
  /** The next checkpoint is due after this many entries, but not before this much time has passed. */
  readonly every: { entries: number; ms: number };
  /** Gives nothing if there is none. What it has given counts only once it has ended without an error. */
  read(): AsyncIterable<unknown>;
  /** Replaces the checkpoint in one step. */
  write(values: unknown[]): Promise<void>;
}

type Value = FleetPart | Pick<Checkpoint, 'landmarks'>;

/** It takes what it needs at once, so the fleet may move on meanwhile. */
export const saveCheckpoint = (store: CheckpointStore, { fleet, landmarks }: Checkpoint): Promise<void> =>
  store.write([{ landmarks }, ...fleet.parts()] satisfies Value[]);

export async function loadCheckpoint(store: CheckpointStore): Promise<Checkpoint> {
  const checkpoint: Checkpoint = { fleet: new Fleet(), landmarks: [] };
  // A store gives back only what this very build has written, so there is no schema.
  for await (const value of store.read() as AsyncIterable<Value>) {
    if ('landmarks' in value) checkpoint.landmarks = value.landmarks;
    else checkpoint.fleet.restore(value);
  }
  return checkpoint;
}
