import type { Reason } from '../../contracts/errors.ts';
import { quote } from '../../contracts/parse.ts';
import type { Fleet } from './fleet.ts';

/** Returns why a host may not get a new member or be undrained: an event from a later release might forbid that. */
export function laterEventOn(host: string, { laterHostEvents }: Fleet): Reason | undefined {
  const later = laterHostEvents.get(host);
  if (!later) return undefined;
  return {
    code: 'log-newer',
    host,
    message: `the log holds an event for ${host} that only a later Quorate understands (${quote(later.type)}, entry ${later.seq}), so ${host} joins no cluster and cannot be undrained`,
    hint: `Upgrade the server. The members that ${host} has are looked after as before. To pass over the event instead, move those away, stop its agent, run "quorate hosts forget ${host}", and start the agent again.`,
  };
}
