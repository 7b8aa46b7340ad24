import { readFile, readlink } from 'node:fs/promises';
import { resolve } from 'node:path';
import { ifReadable } from '../host/mounts/paths.ts';
import type { OldEtcd } from './old-etcd.ts';

const LIST_FLAGS = ['client-crl-file', 'peer-crl-file'];
/** Quorate's lists are valid from the start of 2020 to the end of 9999, which DER writes like this. */
const QUORATE_VALIDITY = '200101000000Z\x18\x0f99991231235959Z';

/**
 * Returns an old etcd with absolute paths to its revocation lists, since an agent runs etcd in another folder. If Quorate
 * `issues` for the cluster, the lists that it wrote itself before a release are taken out, and returned in base64. They
 * would otherwise stay as settings, and take the place of the list that later revocations go to.
 */
export async function resolveRevocationLists(
  old: OldEtcd,
  issues: boolean,
): Promise<{ old: OldEtcd; lists: string[] }> {
  const flags = { ...old.flags };
  const lists: string[] = [];
  const cwd = await ifReadable(readlink(`/proc/${old.pid}/cwd`));
  for (const flag of old.isInContainer ? [] : LIST_FLAGS) {
    const given = flags[flag];
    if (!given) continue;
    const path = cwd === undefined ? given : resolve(cwd, given);
    const list = issues ? await ifReadable(readFile(path)) : undefined;
    flags[flag] = path;
    if (!list?.includes(QUORATE_VALIDITY)) continue;
    lists.push(list.toString('base64'));
    delete flags[flag];
  }
  return { old: { ...old, flags }, lists };
}
