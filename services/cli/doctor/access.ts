import type { Finding } from '../../../shared/contracts/doctor.ts';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import { heldNames } from '../../../shared/domain/access/holds.ts';
import { heldForNewer } from '../../../shared/domain/access/newer.ts';
import { accessHeld } from '../../../shared/reasons/access.ts';
import { count } from '../../../shared/runtime/words.ts';
import type { Quorate } from '../../../shared/sdk/client.ts';

/** Returns a finding only if access is held for some names, which explains why their agents are silent. */
export async function examineAccess(quorate: Quorate, signal: AbortSignal): Promise<Finding[]> {
  const grants = await quorate.access.list({ signal }).catch((error) => {
    // An open bus has no grants, and other findings report a server that does not answer.
    if (!(error instanceof QuorateError) || signal.aborted) throw error;
    return [];
  });
  const held = heldNames(grants);
  const newer = heldForNewer(grants);
  const problems = [...(held.length > 0 ? [accessHeld(held)] : []), ...(newer ? [newer] : [])];
  if (problems.length === 0) return [];
  const summary = `${count(grants.filter((grant) => grant.held).length, 'name')} held`;
  return [{ area: 'control-plane', name: 'access', summary, problems, notes: [] }];
}
