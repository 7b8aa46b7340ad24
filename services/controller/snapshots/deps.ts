import type { Bus } from '../../../shared/bus/bus.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import type { StateCache } from '../../../shared/state/state-cache.ts';
import type { SnapshotStore } from './store.ts';

export interface SnapshotDeps extends Runtime {
  bus: Bus;
  state: StateCache;
  store: SnapshotStore;
}
