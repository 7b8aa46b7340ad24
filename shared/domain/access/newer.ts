import type { Grant } from '../../contracts/access.ts';
import type { Reason } from '../../contracts/errors.ts';
import { accessNewer } from '../../reasons/access.ts';

/** Returns the reason for those of the grants that are held because a later release has changed them, if any are. */
export function heldForNewer(grants: Iterable<Grant>): Reason | undefined {
  const held = [...grants].filter((grant) => grant.held === 'newer');
  const unknown = held.flatMap((grant) => grant.unknown ?? []);
  return held.length > 0 ? accessNewer(held.map(({ name }) => name).sort(), unknown) : undefined;
}
