import * as z from 'zod';
import { quote } from './parse.ts';

const NAME = /^[a-z0-9][a-z0-9_-]{0,62}$/;

/** A cluster's or a host's name as a person gives it. It is safe in a subject, a path and a shell line. */
export const Name = z
  .string()
  .toLowerCase()
  .regex(NAME, {
    error: ({ input }) =>
      `${quote(String(input))} is not a name: use 1 to 63 letters, digits, "-" or "_", starting with a letter or digit`,
  });

/** A name that Quorate itself wrote, and so is already in lower case. */
export const StoredName = z.string().regex(NAME);

/** An id that Quorate made: of an event, an operation, a step, an agent or an incarnation. */
export const Id = z.string().regex(/^[A-Za-z0-9_-]{1,64}$/, 'expected 1 to 64 letters, digits, "-" or "_"');

/** An etcd member or cluster id. These ids can exceed 2^53, so they are kept as strings. */
export const EtcdId = z
  .string()
  .regex(/^[0-9a-f]{1,16}$/, 'expected an id in lower-case hex, as etcdctl shows it');

export const Timestamp = z.iso.datetime();
export const Count = z.int().nonnegative();
