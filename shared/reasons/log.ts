import type { DecisionRef } from '../contracts/assignment.ts';
import type { Reason } from '../contracts/errors.ts';
import { LOG_VERSION } from '../contracts/events.ts';
import { quote } from '../contracts/parse.ts';

export const hostEventNewer = (host: string, type: string, seq: number): Reason => ({
  code: 'log-newer',
  host,
  message: `the log holds an event for ${host} that only a later Quorate understands (${quote(type)}, entry ${seq}), so ${host} joins no cluster and cannot be undrained`,
  hint: `Upgrade the server. The members that ${host} has are looked after as before. To pass over the event instead, move those away, stop its agent, run "quorate hosts forget ${host}", and start the agent again.`,
});

export const logBehind = (cluster: string, host: string, decision: DecisionRef): Reason => ({
  code: 'log-behind',
  host,
  message: `${host} holds decision ${decision.generation} of ${cluster} (${decision.id}), which the event log lacks`,
  hint: `The log was emptied, put back to an older state, or lost its tail in a power cut. etcd keeps serving, and Quorate changes nothing in this cluster. Bring the full log back, or take the cluster over as its hosts know it: quorate adopt ${cluster}`,
});

export function logNewer(cluster: string, version: number, seq: number): Reason {
  const what =
    version > LOG_VERSION
      ? `a version ${version} event for ${cluster}, and this Quorate reads up to version ${LOG_VERSION}`
      : `an event for ${cluster} of a kind that this Quorate does not know`;
  return {
    code: 'log-newer',
    message: `the log holds ${what} (entry ${seq})`,
    hint: `Upgrade the server. etcd keeps serving, and Quorate changes nothing in this cluster until then. If no newer Quorate wrote that entry, pass over it with: quorate adopt ${cluster}`,
  };
}
