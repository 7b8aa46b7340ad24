import * as z from 'zod';
import { Placement } from './address.ts';
import { Count, EtcdId, Id, StoredName, Timestamp } from './names.ts';

/** Says that the decision with this generation ended an incarnation of a cluster. */
export const Notice = z.object({ incarnation: Id, generation: Count });
export type Notice = z.infer<typeof Notice>;

/** An earlier incarnation of a cluster, which a restore, a recovery or `destroy` has ended. */
export const EndedIncarnation = Notice.extend({
  clusterId: EtcdId,
  at: Timestamp,
  /** The incarnations of the members that could vote. */
  voters: z.array(Id),
});
export type EndedIncarnation = z.infer<typeof EndedIncarnation>;

export const Predecessor = EndedIncarnation.extend({
  /** The incarnation's voters that are not known to have stopped. */
  unaccounted: z.array(z.object({ member: Id, host: StoredName, id: EtcdId, placement: Placement })),
});
export type Predecessor = z.infer<typeof Predecessor>;

/** Encodes a notice as a DNS name, since that is what a certificate can carry. */
export const encodeNotice = ({ incarnation, generation }: Notice): string =>
  `${incarnation}.g${generation}.ended.quorate.internal`;

/** Finds the notices in a list of DNS names, whatever separates the names. */
export const parseNotices = (names: string): Notice[] =>
  [...names.matchAll(/([\w-]{1,64})\.g(\d{1,15})\.ended\.quorate\.internal(?![\w.-])/g)].map(
    ([, incarnation = '', generation]) => ({ incarnation, generation: Number(generation) }),
  );

/** Returns a short fingerprint of a list of predecessors, so that a report can show which list its agent holds. */
export const summarizePredecessors = (predecessors: Predecessor[] = []): string =>
  predecessors
    .map(({ generation, unaccounted }) =>
      [generation, ...unaccounted.map(({ id }) => id.slice(-4))].join('.'),
    )
    .join();
