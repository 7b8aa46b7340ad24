import type { Segment } from '../../../../../shared/contracts/changes.ts';
import { mapAll } from '../../../../../shared/runtime/map-in-order.ts';
import type { Runtime } from '../../../../../shared/runtime/runtime.ts';
import type { ChangeStore, ChangesFrom } from '../../store.ts';
import type { FileChanges } from '../file-changes.ts';
import { parseSegmentName, segmentName, segmentsFrom } from '../segment-names.ts';
import type { EncryptedBucket } from './bucket.ts';
import { UploadQueue } from './upload-queue.ts';

const REQUESTS_AT_ONCE = 4;

const folderOf = (cluster: string): string => `clusters/${cluster}/changes/`;
const keyOf = (cluster: string, segment: Segment): string => folderOf(cluster) + segmentName(segment);

/** Stores each segment in the server's folder, and sends it on to the bucket. */
export class BucketChanges implements ChangeStore {
  readonly queue: UploadQueue;
  readonly #local: FileChanges;
  readonly #bucket: EncryptedBucket;

  constructor(local: FileChanges, bucket: EncryptedBucket, runtime: Runtime) {
    this.#local = local;
    this.#bucket = bucket;
    this.queue = new UploadQueue((cluster) => this.#send(cluster), runtime);
  }

  async #send(cluster: string): Promise<void> {
    await mapAll(await this.#local.listBySent(cluster, false), REQUESTS_AT_ONCE, async (segment) => {
      const content = await this.#local.read(cluster, segment);
      if (!content) return;
      await this.#bucket.put(keyOf(cluster, segment), content);
      await this.#local.markSent(cluster, segment);
    });
  }

  async list(
    cluster: string,
    { from, localOnly }: { from?: ChangesFrom; localOnly?: boolean } = {},
  ): Promise<Segment[]> {
    const local = await this.#local.list(cluster, { from });
    const folder = folderOf(cluster);
    const [prefix, startAfter] = from
      ? [`${folder}${from.incarnation}/`, folder + segmentsFrom(from.incarnation, from.revision)]
      : [folder];
    const objects = localOnly ? [] : await this.#bucket.list(prefix, startAfter);
    const remote = objects.flatMap(({ key }) => parseSegmentName(key.slice(folder.length)) ?? []);
    return [...new Map([...local, ...remote].map((segment) => [segmentName(segment), segment])).values()];
  }

  async put(cluster: string, segment: Segment, content: Uint8Array, spareBytes: number): Promise<void> {
    await this.#local.put(cluster, segment, content, spareBytes);
    this.queue.add(cluster);
  }

  read = async (cluster: string, segment: Segment): Promise<Uint8Array | undefined> =>
    (await this.#local.read(cluster, segment)) ?? this.#bucket.get(keyOf(cluster, segment));

  async remove(cluster: string, segments: Segment[]): Promise<void> {
    await this.#local.remove(cluster, segments);
    await mapAll(segments, REQUESTS_AT_ONCE, (segment) => this.#bucket.delete(keyOf(cluster, segment)));
  }

  /** Deletes the local copies that the bucket has, other than those from `keep` on. */
  async evict(cluster: string, keep: ChangesFrom | undefined): Promise<void> {
    const isKept = ({ incarnation, last }: Segment) =>
      incarnation === keep?.incarnation && last >= keep.revision;
    await this.#local.remove(
      cluster,
      (await this.#local.listBySent(cluster, true)).filter((segment) => !isKept(segment)),
    );
  }
}
