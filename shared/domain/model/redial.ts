import { TIMING } from '../../contracts/timing.ts';
import type { Fleet } from './fleet.ts';

/** A fleet under this size needs no pace, and a growing one is told a new pace only this often. */
const HOSTS_A_STEP = 100;

/** Over how long a time agents spread their attempts to reach a bus that has been away. */
export const redialSpreadMs = ({ hosts }: Fleet): number =>
  Math.floor(hosts.size / HOSTS_A_STEP) * HOSTS_A_STEP * TIMING.redialMsPerHost;
