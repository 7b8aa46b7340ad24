import { BusError } from '../../../shared/bus/bus.ts';
import { Admission, type AdmissionRequest } from '../../../shared/contracts/admission.ts';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { readEntry } from '../../../shared/contracts/log.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { memberSuperseded } from '../../../shared/reasons/clusters.ts';
import type { AgentDeps } from '../deps.ts';

function ignoreBusError(error: unknown): undefined {
  if (!(error instanceof BusError)) throw error;
  return undefined;
}

/** Asks a controller whether the member may run. Returns undefined if none answers. */
export async function askController(
  { cluster, incarnation, member, host, decision: { generation } }: Assignment,
  sender: Pick<AdmissionRequest, 'boot' | 'runsOn'>,
  { bus, machine: { agent, address } }: AgentDeps,
): Promise<Admission | undefined> {
  const request: AdmissionRequest = { cluster, incarnation, member, generation, agent, address, ...sender };
  const body = await bus
    .request(subjects.admission(host), request, TIMING.requestTimeoutMs)
    .catch(ignoreBusError);
  const answer = body === undefined ? undefined : parseBody(Admission, body);
  return answer?.ok ? answer.value : undefined;
}

/** Reads from the log's last decision whether the member's cluster still exists. This needs no controller. */
export async function askLog(assignment: Assignment, { bus }: AgentDeps): Promise<Admission | undefined> {
  const { cluster, incarnation, host, decision: held } = assignment;
  const entry = await bus.log.get({ subject: subjects.decision(cluster) }).catch(ignoreBusError);
  const reading = entry && readEntry(entry);
  if (reading?.kind !== 'decision') return undefined;
  const { decision } = reading;
  const ends = decision.events.some(
    ({ type }) => type === 'cluster.restored' || type === 'cluster.destroyed',
  );
  if (decision.incarnation === incarnation && !ends) return { ok: true, verdict: 'unknown' };
  // A log with fewer decisions than this host knows of may have been restored to a time before this incarnation.
  if (decision.number <= held.generation) return undefined;
  return { ok: true, verdict: 'refused', reason: memberSuperseded(host, cluster, 'the event log') };
}
