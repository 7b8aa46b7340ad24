import ms from 'ms';
import type { AutopilotView, NextAct, Policy } from '../../../shared/contracts/autopilot.ts';
import { formatDuration } from '../../../shared/contracts/duration.ts';
import type { ClusterView } from '../../../shared/contracts/views.ts';
import { count, listSome } from '../../../shared/runtime/words.ts';
import { type Colors, escapeControls, reasonLines } from '../../../shared/terminal/print.ts';

const ACT_TEXT: Record<NextAct['act'], (act: Pick<NextAct, 'host' | 'to'>) => string> = {
  'prepare-spare': ({ host, to }) => `prepare ${to} to replace ${host}`,
  replace: ({ host, to }) => `replace ${host}${to ? ` with ${to}` : ''}`,
  defrag: () => 'defragment',
  'clear-nospace': () => 'defragment, and clear the NOSPACE alarm',
  'move-leader': ({ host, to }) => `move leadership from ${host} to ${to}`,
  'call-off': ({ host }) => `call off ${host ? `the replacement of ${host}` : 'its operation'}`,
};

export const actText = (act: Pick<NextAct, 'act' | 'host' | 'to' | 'reason'>): string =>
  `${ACT_TEXT[act.act](act)}: ${act.reason.message}`;

/** Returns a policy as the flags of `policy` would set it. */
export const policyPairs = ({
  replaceAfterMs,
  autoDefrag,
  autoMoveLeader,
  continuousBackup,
}: Policy): string[][] => [
  ['replace-after', formatDuration(replaceAfterMs)],
  ['auto-defrag', autoDefrag ? 'on' : 'off'],
  ['auto-move-leader', autoMoveLeader ? 'on' : 'off'],
  ['continuous-backup', continuousBackup ? 'on' : 'off'],
];

export function sparesLine({ policy, spares }: AutopilotView): string {
  if (policy.replaceAfterMs === 0) return 'Spares: not used, since the policy has turned replacement off.';
  if (spares.length === 0) return 'Spares: none available, so a member that stays down is not replaced.';
  const names = listSome(spares.map(({ host, zone }) => (zone ? `${host} in ${zone}` : host)).sort());
  return `Spares: ${names}. One replaces a member that has been down for ${formatDuration(policy.replaceAfterMs)}.`;
}

export function zoneLines({ members, zoneTolerance }: ClusterView): string[] {
  if (!members.some(({ zone }) => zone)) return [];
  const zones = members.map(({ host, zone }) => `${host} in ${zone ?? 'no zone'}`).join(', ');
  const tolerance = zoneTolerance ? `can lose ${count(zoneTolerance, 'zone')}` : 'cannot lose a zone';
  return [`Zones: ${zones}.${typeof zoneTolerance === 'number' ? ` It ${tolerance}.` : ''}`];
}

function nextActLines({ at, heldBy, ...act }: NextAct, colors: Colors): string[] {
  const [what, why] = [ACT_TEXT[act.act](act), act.reason.message];
  if (heldBy) {
    return [escapeControls(`- would ${what}: ${why}`), ...reasonLines('  Held back: ', heldBy, colors)];
  }
  const leftMs = Date.parse(at ?? '') - Date.now();
  const when = leftMs >= 1000 ? `in ${ms(leftMs, { long: true })}` : 'now';
  return reasonLines('- ', { ...act.reason, message: `will ${what} ${when}: ${why}` }, colors);
}

/** Lists what the autopilot will do next and when, or what holds it back. */
export const nextLines = ({ next }: AutopilotView, colors: Colors): string[] =>
  next.flatMap((act) => nextActLines(act, colors));
