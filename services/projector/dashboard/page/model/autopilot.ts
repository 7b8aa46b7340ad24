import type { AutomaticAct, Policy } from '../../../../../shared/contracts/autopilot.ts';
import type { HostView } from '../../../../../shared/contracts/views.ts';
import { capitalise } from './text.ts';
import { duration } from './time.ts';

type Act = Pick<AutomaticAct, 'act' | 'host' | 'to'>;

const ACT_TEXT: Record<Act['act'], (act: Act) => string> = {
  'prepare-spare': ({ host, to }) => `Prepare ${to} to replace ${host}`,
  replace: ({ host, to }) => (to ? `Replace ${host} with ${to}` : `Replace ${host}`),
  defrag: () => 'Defragment',
  'clear-nospace': () => 'Defragment, and clear the NOSPACE alarm',
  'move-leader': ({ host, to }) => `Move leadership from ${host} to ${to}`,
  'call-off': ({ host }) => (host ? `Call off the replacement of ${host}` : 'Call off its operation'),
};

/** Words an act as an instruction. One of a later release is shown by its name. */
export const actText = (act: Act): string =>
  ACT_TEXT[act.act]?.(act) ?? capitalise(act.act.replaceAll('-', ' '));

const onOrOff = (isOn: boolean): string => (isOn ? 'on' : 'off');

/** Returns the parts of a policy by their labels. */
export const describePolicy = ({ replaceAfterMs, autoDefrag, autoMoveLeader, continuousBackup }: Policy) => ({
  Replace: replaceAfterMs === 0 ? 'off' : `after ${duration(replaceAfterMs)}`,
  Defragment: onOrOff(autoDefrag),
  'Move leader': onOrOff(autoMoveLeader),
  'Save changes': onOrOff(continuousBackup),
});

/** Returns the clusters that a host is a spare for, or undefined if it is a spare for all of them or for none. */
export const spareLimit = ({ spareFor = [] }: HostView): string | undefined =>
  spareFor.length === 0 || spareFor.includes('*') ? undefined : spareFor.join(', ');
