import { checkAddress } from './address.ts';
import { checkBinary } from './binary.ts';
import type { Check } from './check.ts';
import { checkFolder } from './folder.ts';
import { checkMetricsPort, checkPorts } from './ports.ts';
import { checkRoom, checkRoomToStart } from './room.ts';
import { checkVolume } from './volume.ts';

/** Combines checks so that only the first failure is reported. List a cause before its effects. */
export const firstOf =
  (...checks: Check[]): Check =>
  async (site, assignment) => {
    for (const check of checks) {
      const reason = await check(site, assignment);
      if (reason) return reason;
    }
    return undefined;
  };

export const checkStorage = firstOf(checkVolume, checkFolder, checkRoom);

/** Checks what a rollout can change. */
export const checkLaunch = firstOf(checkBinary, checkMetricsPort);

export const checkHost = firstOf(
  checkVolume,
  checkFolder,
  checkRoomToStart,
  checkAddress,
  checkPorts,
  checkLaunch,
);

export const checkAllButPorts = firstOf(checkStorage, checkAddress, checkBinary);
