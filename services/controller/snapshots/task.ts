import * as z from 'zod';
import { StoredName } from '../../../shared/contracts/names.ts';
import {
  BuildRequest,
  DeleteRequest,
  RangesRequest,
  VerifyRequest,
} from '../../../shared/contracts/transfer.ts';

const task = <V extends string, S extends z.ZodType>(verb: V, request: S) =>
  z.object({ verb: z.literal(verb), cluster: StoredName, request, by: z.string() });

/** A request that the scheduler of its cluster carries out, since only that one has the changes that are not yet sent. */
export const Task = z.discriminatedUnion('verb', [
  task('ranges', RangesRequest),
  task('verify', VerifyRequest),
  task('delete', DeleteRequest),
  /** `storeAs` is the name of a new cluster that is to be a copy. */
  task('build', BuildRequest).extend({ storeAs: StoredName.optional() }),
]);
export type Task = z.infer<typeof Task>;
