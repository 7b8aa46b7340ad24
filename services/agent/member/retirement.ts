// The end of a member on this host, after which only its record remains.

import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { isImporting } from '../../../shared/contracts/import.ts';
import type { Supersession } from '../admission/supersession.ts';
import type { AgentDeps } from '../deps.ts';
import { isFinal, isReleased } from './record.ts';
import type { MemberStore } from './store.ts';

/** Stops a member for good, sets its data aside and discards its keys. `stop` ends all that writes to that data. */
export async function retire(
  assignment: Assignment,
  store: MemberStore,
  supersession: Supersession,
  deps: AgentDeps,
  stop: () => Promise<unknown>,
): Promise<void> {
  const { machine } = deps;
  const wasSeenToServe = supersession.servedAfter(assignment.endedAgoMs);
  await stop();
  const setAside = await machine.setAside(assignment);
  await machine.keyring.discard(assignment);
  const servedLate = wasSeenToServe || (await supersession.wasFenced(assignment, setAside)) || undefined;
  await announceRetirement('stopped', store, deps, { setAside, servedLate });
}

export function announceRetirement(
  stage: 'stopped' | 'released',
  store: MemberStore,
  { clock }: AgentDeps,
  details: { setAside?: string; servedLate?: boolean } = {},
): Promise<void> {
  const retired = { at: clock.wall().toISOString(), ...details };
  return store.announce(stage, { retired: true, ...details }, { retired, login: undefined });
}

/** Announces a retirement again. If `intent` is not final, the log has lost the decision too, and the event says so. */
export async function repeatRetirement(store: MemberStore, intent: Assignment['intent']): Promise<void> {
  const { assignment, retired, reason } = store.record;
  const details = { retired: true, setAside: retired?.setAside, servedLate: retired?.servedLate };
  const stage = isReleased(store.record) ? 'released' : 'stopped';
  if (isFinal(intent)) return store.announce(stage, details);
  if (reason) return;
  const { host, cluster } = assignment;
  const what = stage === 'released' ? 'has been released' : 'has stood down for good';
  const message = `${host} ${what}, on a decision that the event log has since lost`;
  const ending = isImporting(assignment.spec)
    ? `Cancel any takeover of ${cluster}. Then import it again, or end Quorate's record of it: quorate release ${cluster}`
    : `This ends Quorate's record of the cluster, and stops only members that were not released: quorate destroy ${cluster} --yes`;
  const hint =
    stage === 'released'
      ? `Its agent no longer looks after it. ${ending}`
      : `It does not start again. Repeat the command that ended it, or rebuild it: quorate replace ${cluster} ${host} ${host}`;
  await store.announce(stage, { ...details, reason: { code: 'member-retired', host, message, hint } });
}
