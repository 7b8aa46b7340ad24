import { z } from 'zod';
import { commonFields } from '../../contracts/commands.ts';
import type { Reason } from '../../contracts/errors.ts';
import type { DecisionContext } from '../../domain/engine/request.ts';
import type { Host } from '../../domain/model/state.ts';
import { list } from '../../runtime/words.ts';

export function checkForget({ name }: Host, { input }: DecisionContext): Reason | undefined {
  const clusters = input.fleet
    .clustersOn(name)
    .filter(({ members }) => members.some(({ host }) => host === name));
  const [first] = clusters;
  if (first) {
    return {
      code: 'host-in-use',
      host: name,
      message: `${name} still has a member in ${list(clusters.map((cluster) => cluster.name))}`,
      hint: `Remove or replace it first: quorate remove ${first.name} ${name}`,
    };
  }
  if (input.host(name).presence !== 'online') return undefined;
  return {
    code: 'host-online',
    host: name,
    message: `the agent on ${name} is reporting, and would register again at once`,
    hint: 'Stop it, and wait until "quorate hosts" shows it offline.',
  };
}

export const forgetCommand = {
  summary: 'Drop a host that has no members',
  body: z.strictObject(commonFields),
};
