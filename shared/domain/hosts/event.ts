import { LOG_VERSION } from '../../contracts/events.ts';
import type { DecisionContext } from '../engine/request.ts';

/** The fields that every host event has. */
export const hostEventEnvelope = (name: string, { input, newId }: DecisionContext) =>
  ({
    v: LOG_VERSION,
    id: newId(),
    at: input.wall.toISOString(),
    host: name,
    number: input.fleet.hostEventCount(name) + 1,
  }) as const;
