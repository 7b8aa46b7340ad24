import { rm } from 'node:fs/promises';
import * as z from 'zod';
import { isDiskFull, readJson, writeJson } from '../../../../shared/runtime/files.ts';
import { KeyedMutex } from '../../../../shared/runtime/keyed-mutex.ts';
import { type AgentOptions, agentPaths } from '../options.ts';
import { findVolume, readVolumes } from './mountinfo.ts';
import { followLinks } from './paths.ts';

/** The volume that last held members' data. Without this record, one mounted by hand could vanish unnoticed. */
const KnownVolume = z.object({ v: z.literal(1), point: z.string(), source: z.string() });
type KnownVolume = z.infer<typeof KnownVolume>;

type Folders = Pick<AgentOptions, 'dir' | 'etcdDir'>;

const writes = new KeyedMutex();

export const readKnownVolume = (folders: Folders): Promise<KnownVolume | undefined> =>
  readJson(agentPaths(folders).volume, KnownVolume);

/** Records the volume under `--etcd-dir`. Call it only after the volume check has passed. */
export function saveKnownVolume(folders: Folders): Promise<void> {
  const file = agentPaths(folders).volume;
  return writes.run(file, async () => {
    const [data, own] = await Promise.all([followLinks(folders.etcdDir), followLinks(folders.dir)]);
    const [volumes = [], known] = await Promise.all([readVolumes(), readKnownVolume(folders)]);
    const volume = findVolume(data, volumes);
    // A record on the volume itself would vanish with it.
    if (!volume || volume === findVolume(own, volumes)) return known && rm(file, { force: true });
    const { point, source } = volume;
    if (known?.point === point && known.source === source) return;
    try {
      await writeJson(file, { v: 1, point, source } satisfies KnownVolume);
    } catch (error) {
      // A disk may get a new name at each boot. The old record has the right mount point, so the start continues.
      if (!isDiskFull(error) || known?.point !== point) throw error;
    }
  });
}
