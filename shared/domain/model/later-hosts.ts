import type { Reason } from '../../contracts/errors.ts';
import { hostEventNewer } from '../../reasons/log.ts';
import type { Fleet } from './fleet.ts';

/** Returns why a host may not get a new member or be undrained: an event from a later release might forbid that. */
export function checkLaterEvent(host: string, { laterHostEvents }: Fleet): Reason | undefined {
  const later = laterHostEvents.get(host);
  if (!later) return undefined;
  return hostEventNewer(host, later.type, later.seq);
}
