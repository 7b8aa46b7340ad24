import * as z from 'zod';
import { commonFields } from '../../contracts/commands.ts';
import type { Reason } from '../../contracts/errors.ts';
import type { DecisionContext } from '../../domain/engine/request.ts';
import type { Host } from '../../domain/model/state.ts';
import { hostInUse, hostOnline } from './reasons.ts';

export function checkForget({ name }: Host, { input }: DecisionContext): Reason | undefined {
  const clusters = input.fleet.memberships(name);
  if (clusters.length > 0) return hostInUse(name, clusters);
  return input.host(name).presence === 'online' ? hostOnline(name) : undefined;
}

export const forgetCommand = {
  summary: 'Drop a host that has no members',
  body: z.strictObject(commonFields),
};
