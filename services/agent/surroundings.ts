import type { Bus } from '../../shared/bus/bus.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import type { Etcd } from './etcd.ts';
import type { Machine } from './machine.ts';

/** All that an agent's loops touch. */
export interface Surroundings extends Runtime {
  bus: Bus;
  machine: Machine;
  etcd: Etcd;
}
