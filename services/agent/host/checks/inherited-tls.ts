import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { INHERITED_FILES, lacksCaKey, listInheritedFlags } from '../../../../shared/contracts/import.ts';
import { memberNeedsCertificates } from '../../../../shared/operations/import/reasons.ts';
import { ifReadable } from '../mounts/paths.ts';
import { agentPaths } from '../options.ts';
import type { Check } from './check.ts';

/** Without the key of an imported cluster's CA, a member starts only on the certificates that its host has been given. */
export const checkInheritedTls: Check = async ({ options }, assignment) => {
  if (!assignment?.spec.imported || !lacksCaKey(assignment.spec)) return undefined;
  const { cluster, host } = assignment;
  const { imported } = assignment.spec;
  const folder = agentPaths(options).inheritedTls(cluster, imported);
  const files = await Promise.all(
    listInheritedFlags(imported, host).map((flag) => ifReadable(stat(join(folder, INHERITED_FILES[flag])))),
  );
  return files.includes(undefined) ? memberNeedsCertificates(cluster, host, imported, folder) : undefined;
};
