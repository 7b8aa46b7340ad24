import { checkAddress } from './address.ts';
import { checkBinary } from './binary.ts';
import type { Check } from './check.ts';
import { checkFolder } from './folder.ts';
import { checkInheritedTls } from './inherited-tls.ts';
import { checkMetricsPort, checkPorts } from './ports.ts';
import { checkRoom, checkRoomToStart } from './room.ts';
import { checkVolume } from './volume.ts';

/** Combines checks so that only the first failure is reported. List a cause before its effects. */
export const firstFailure =
  (...checks: Check[]): Check =>
  async (context, assignment) => {
    for (const check of checks) {
      const reason = await check(context, assignment);
      if (reason) return reason;
    }
    return undefined;
  };

export const checkStorage = firstFailure(checkVolume, checkFolder, checkRoom);

/** Checks what a rollout can change. */
export const checkLaunch = firstFailure(checkBinary, checkMetricsPort);

export const checkHost = firstFailure(
  checkVolume,
  checkFolder,
  checkRoomToStart,
  checkAddress,
  checkPorts,
  checkLaunch,
  checkInheritedTls,
);

export const checkAllButPorts = firstFailure(checkStorage, checkAddress, checkBinary, checkInheritedTls);
