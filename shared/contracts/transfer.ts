import * as z from 'zod';
import { namesOnePointAtMost, namesPoint, ONE_POINT, pointFields, RestorableRange } from './changes.ts';
import { Reason } from './errors.ts';
import { Count, Id, Name, StoredName } from './names.ts';
import { KeysHash, Snapshot } from './snapshots.ts';

/** A snapshot is transferred in numbered chunks, each of which is requested again until it arrives. */
export const TRANSFER = {
  /**
   * Every chunk has this length except the last, which is shorter and may be empty. The NATS client's buffer grows in
   * steps and this size nearly fills one, so a receiver makes far less garbage than with 256 KiB.
   */
  chunkBytes: 448 * 1024,
  /** The most chunks in flight at a time, and so the most that either end holds in memory. */
  window: 8,
  /** Chunks that take longer than this are queueing ahead of reports and commands, so fewer are sent. */
  queueingMs: 250,
  /** The timeout of one request for a chunk, after which it is repeated. */
  chunkTimeoutMs: 5000,
  /** Both ends abandon a transfer that makes no progress for this long. */
  patienceMs: 30_000,
  /** The largest upload: four times the largest database that etcd recommends. */
  uploadBytes: 32 * 1024 ** 3,
  /** The most uploads that one server handles at a time. */
  openUploads: 8,
} as const;

/** The first byte of an answer that holds a chunk. A refusal is JSON, and so never begins with it. */
export const CHUNK_MARK = 0;

export const Done = z.object({ ok: z.literal(true) });

/** Requests one page of a cluster's snapshots, newest first. */
export const ListRequest = z.strictObject({ after: Id.optional() });
/** A warning says that the list may be incomplete, since the bucket does not answer. */
export const Listed = Done.extend({
  data: z.array(Snapshot),
  more: z.boolean(),
  warnings: z.array(Reason).optional(),
});

/** With these the server says that it is working on the request, for as long as that takes. */
export const WORKING_CODES = ['snapshot-building', 'snapshot-fetching'];

export const RangesRequest = z.strictObject({});

/** `id` defaults to the newest snapshot, and `host` to one of the cluster's that has room. */
export const VerifyRequest = z.strictObject({ id: Id.optional(), host: Name.optional() });
export type VerifyRequest = z.infer<typeof VerifyRequest>;

export const DeleteRequest = z.strictObject({ id: Id, dryRun: z.boolean().optional() });
export type DeleteRequest = z.infer<typeof DeleteRequest>;

/** Asks for a snapshot of a point in time. `base` names the snapshot to start from, which the server otherwise picks. */
export const BuildRequest = z
  .strictObject({ ...pointFields, base: Id.optional(), dryRun: z.boolean().optional() })
  .refine(namesOnePointAtMost, ONE_POINT)
  .refine(namesPoint, { path: ['toRevision'], error: 'expected a revision or a time' });
export type BuildRequest = z.infer<typeof BuildRequest>;

/** The answer to a request that may take long. While it has no `data`, the same request must be sent again. */
const jobAnswer = <S extends z.ZodType>(data: S) =>
  Done.extend({ data: data.optional(), warnings: z.array(Reason), progress: Reason.optional() });
export const RangesAnswer = jobAnswer(z.array(RestorableRange));
export const SnapshotAnswer = jobAnswer(Snapshot);

export const ReadRequest = z.strictObject({ id: Id, chunk: Count.max(2 ** 32) });

export const UploadRequest = z.strictObject({
  /** A request that repeats this id does not begin a second upload. */
  id: Id,
  bytes: Count.max(TRANSFER.uploadBytes, 'an uploaded snapshot can have 32 GiB at most'),
});
/** Chunk N goes to `<subject>.N`. An empty request to `<subject>.end` then has the file verified and stored. */
export const UploadBegun = Done.extend({ subject: z.string() });
export const UploadEnded = Done.extend({ data: Snapshot });

/** What a snapshot scheduler asks of an agent. */
export const TakeRequest = z.discriminatedUnion('do', [
  /** With `describe`, the agent also gives the member's hash and the revision of its auth. */
  z.object({
    do: z.literal('open'),
    transfer: Id,
    member: Id,
    salvage: z.boolean(),
    describe: z.boolean().optional(),
  }),
  /** `from` acknowledges all chunks before it. */
  z.object({ do: z.literal('read'), transfer: Id, chunk: Count, from: Count }),
  z.object({ do: z.literal('close'), transfer: Id }),
]);
export type TakeRequest = z.infer<typeof TakeRequest>;

/** What is known about a snapshot before its first byte is sent. */
export const SnapshotEstimate = z.object({
  /** This is an estimate. */
  bytes: Count.optional(),
  revision: Count.optional(),
  etcdVersion: z.string().max(64).optional(),
  hashed: KeysHash.optional(),
  authRevision: Count.optional(),
});
export type SnapshotEstimate = z.infer<typeof SnapshotEstimate>;

/** If `outlook` is absent, the agent is still preparing and must be asked again. */
export const TakeOpened = Done.extend({ outlook: SnapshotEstimate.optional() });

/** Asks an agent to restore a snapshot, which it reads from the subject `from`, into a scratch etcd. */
export const ScratchRequest = z.object({
  job: Id,
  cluster: StoredName,
  snapshot: Snapshot,
  from: z.string(),
});
export type ScratchRequest = z.infer<typeof ScratchRequest>;

/** `revision` is the scratch etcd's newest, whichever was hashed. */
export const ScratchResult = KeysHash.extend({ etcdVersion: z.string().max(64) });
export type ScratchResult = z.infer<typeof ScratchResult>;

/** If `result` is absent, the agent is still working and must be asked again. */
export const ScratchAnswer = Done.extend({ result: ScratchResult.optional() });
