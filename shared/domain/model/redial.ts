import { TIMING } from '../../contracts/timing.ts';
import type { Fleet } from './fleet.ts';

/**
 * The spread grows in steps of this many hosts. A smaller fleet needs none, and a growing one is rarely sent a new
 * value.
 */
const HOSTS_PER_STEP = 100;

/** The time over which agents spread their attempts to reconnect after an outage of the bus. */
export const redialSpreadMs = ({ hosts }: Fleet): number =>
  Math.floor(hosts.size / HOSTS_PER_STEP) * HOSTS_PER_STEP * TIMING.redialMsPerHost;
