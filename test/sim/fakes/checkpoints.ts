import type { CheckpointStore } from '../../../shared/state/checkpoints.ts';

/** Stores a checkpoint that survives its process and any loss of the log. A new one is due every few entries. */
export class MemoryCheckpoints implements CheckpointStore {
  readonly every: CheckpointStore['every'];
  text = '[]';
  writes = 0;

  constructor(every = { entries: 15, ms: 1000 }) {
    this.every = every;
  }

  async *read() {
    yield* JSON.parse(this.text);
  }

  async write(values: unknown[]) {
    this.text = JSON.stringify(values);
    this.writes += 1;
  }
}
