import { dirname } from 'node:path';
import * as z from 'zod';
import { errorMessage } from '../../shared/contracts/errors.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import { makeFolder, readJsonIfIntact, writeJson } from '../../shared/runtime/files.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import type { Targets } from './backends.ts';

const WRITE_EVERY_MS = 100;

const TargetsFile = z.object({ v: z.literal(1), endpoints: z.array(z.url()), serving: z.array(z.url()) });

/** Reads the members that a proxy last knew. A damaged file counts as none, since the control plane has the same. */
export const readTargets = (path: string): Promise<Targets | undefined> =>
  readJsonIfIntact(path, TargetsFile);

/** Keeps the file equal to `current`, and tries again for as long as it cannot be written. */
export async function keepTargets(
  path: string,
  current: () => Targets | undefined,
  { clock, log, signal }: Runtime,
): Promise<void> {
  let written = current();
  let failed: Targets | undefined;
  do {
    await sleep(clock, WRITE_EVERY_MS, signal);
    const targets = current();
    if (targets === written) continue;
    try {
      await makeFolder(dirname(path));
      await writeJson(path, { v: 1, ...targets });
      written = targets;
    } catch (error) {
      if (targets !== failed)
        log.warn(`cannot keep the endpoints for a start with no control plane: ${errorMessage(error)}`);
      failed = targets;
    }
  } while (!signal.aborted);
}
