import { z } from 'zod';
import { Count, Id } from './names.ts';
import { Snapshot } from './snapshots.ts';

/** How a snapshot's bytes travel: in numbered chunks, each of which is asked for again until it arrives. */
export const TRANSFER = {
  /**
   * Every chunk but the last is this long, and the last is shorter, if need be empty. The NATS client's buffer for
   * one grows in steps, and this nearly fills a step, so a receiver collects far less garbage than with 256 KiB.
   */
  chunkBytes: 448 * 1024,
  /** The most chunks under way at a time, and so the most that either end holds. */
  window: 8,
  /** Chunks that take longer than this are queueing ahead of reports and commands, so fewer are sent. */
  queueingMs: 250,
  /** One request for a chunk, which is then repeated. */
  chunkTimeoutMs: 5000,
  /** A transfer that gets nowhere for this long is given up, at both ends. */
  patienceMs: 30_000,
  /** Four times the largest database that etcd recommends. */
  uploadBytes: 32 * 1024 ** 3,
  /** Uploads that one server has in hand at a time. */
  openUploads: 8,
} as const;

/** The first byte of an answer that is a chunk. A refusal is JSON, and so begins otherwise. */
export const CHUNK_MARK = 0;

export const Done = z.object({ ok: z.literal(true) });

/** Newest first, a page at a time. */
export const ListRequest = z.strictObject({ after: Id.optional() });
export const Listed = Done.extend({ data: z.array(Snapshot), more: z.boolean() });

export const ReadRequest = z.strictObject({ id: Id, chunk: Count.max(2 ** 32) });

export const UploadRequest = z.strictObject({
  /** A request that repeats it begins no second upload. */
  id: Id,
  bytes: Count.max(TRANSFER.uploadBytes, 'an uploaded snapshot can have 32 GiB at most'),
});
/** Chunk N goes to `<subject>.N`, and then an empty request to `<subject>.end` has the file verified and stored. */
export const UploadBegun = Done.extend({ subject: z.string() });
export const UploadEnded = Done.extend({ data: Snapshot });

/** What a keeper asks of an agent. */
export const TakeRequest = z.discriminatedUnion('do', [
  z.object({ do: z.literal('open'), transfer: Id, member: Id, salvage: z.boolean() }),
  /** The keeper has all the chunks before `from`. */
  z.object({ do: z.literal('read'), transfer: Id, chunk: Count, from: Count }),
  z.object({ do: z.literal('close'), transfer: Id }),
]);
export type TakeRequest = z.infer<typeof TakeRequest>;

/** What is known of a snapshot before its first byte. */
export const Outlook = z.object({
  /** Roughly. */
  bytes: Count.optional(),
  revision: Count.optional(),
  etcdVersion: z.string().max(64).optional(),
});
export type Outlook = z.infer<typeof Outlook>;

/** Without an outlook, the agent is still preparing and is to be asked again. */
export const TakeOpened = Done.extend({ outlook: Outlook.optional() });
