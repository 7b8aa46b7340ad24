import { checkAddress } from './address.ts';
import { checkBinary } from './binary.ts';
import type { Check } from './check.ts';
import { checkPorts } from './ports.ts';

/** A cause comes before what it would cause, since only the first failure is reported. */
const CHECKS: Check[] = [checkAddress, checkPorts, checkBinary];

export const checkHost: Check = async (site, assignment) => {
  for (const check of CHECKS) {
    const reason = await check(site, assignment);
    if (reason) return reason;
  }
  return undefined;
};
