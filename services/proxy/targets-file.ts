import { dirname } from 'node:path';
import * as z from 'zod';
import { makeFolder, readJsonIfIntact, writeJson } from '../../shared/runtime/files.ts';
import type { Targets } from './backends.ts';

const TargetsFile = z.object({ v: z.literal(1), endpoints: z.array(z.url()), serving: z.array(z.url()) });

/** Reads the members that a proxy last knew. A damaged file counts as none, since the control plane has the same. */
export const readTargets = (path: string): Promise<Targets | undefined> =>
  readJsonIfIntact(path, TargetsFile);

export async function writeTargets(path: string, { endpoints, serving }: Targets): Promise<void> {
  await makeFolder(dirname(path));
  await writeJson(path, { v: 1, endpoints, serving });
}
