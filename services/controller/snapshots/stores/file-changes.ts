import { readFile, rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Segment } from '../../../../shared/contracts/changes.ts';
import { ifExists, makeFolder, syncFolder } from '../../../../shared/runtime/files.ts';
import type { ChangeStore, ChangesFrom } from '../store.ts';
import type { Drafts } from './drafts.ts';
import type { SnapshotFolder } from './folder.ts';
import { parseSegmentName, segmentName } from './segment-names.ts';

const CHANGES = 'changes';
/** This is added to the name of a segment that a bucket has too. */
const SENT = '.sent';

/** Stores segments as files in `<cluster>/changes/<incarnation>`. */
export class FileChanges implements ChangeStore {
  readonly #folder: SnapshotFolder;
  readonly #drafts: Drafts;

  constructor(folder: SnapshotFolder, drafts: Drafts) {
    this.#folder = folder;
    this.#drafts = drafts;
  }

  #path(cluster: string, segment: Segment, ending = ''): string {
    return join(this.#folder.dir, cluster, CHANGES, segmentName(segment) + ending);
  }

  #listWhere = (cluster: string, isWanted: (name: string) => boolean, only?: string) =>
    this.#folder.use(async () => {
      const incarnations = (await this.#folder.names(cluster, CHANGES)).filter((name) => !name.includes('.'));
      const lists = (only === undefined ? incarnations : [only]).map(async (incarnation) =>
        (await this.#folder.names(cluster, CHANGES, incarnation))
          .filter(isWanted)
          .flatMap((name) => parseSegmentName(`${incarnation}/${name}`) ?? []),
      );
      return (await Promise.all(lists)).flat();
    });

  list = async (cluster: string, { from }: { from?: ChangesFrom | undefined } = {}) =>
    (await this.#listWhere(cluster, () => true, from?.incarnation)).filter(
      ({ last }) => last >= (from?.revision ?? 0),
    );

  listBySent = (cluster: string, sent: boolean) =>
    this.#listWhere(cluster, (name) => name.endsWith(SENT) === sent);

  put = (cluster: string, segment: Segment, content: Uint8Array, spareBytes: number) =>
    this.#folder.use(async () => {
      const path = this.#path(cluster, segment);
      const { name, file, discard } = await this.#drafts.open(content.length + spareBytes);
      try {
        await file.writeFile(content);
        await file.sync();
        await makeFolder(dirname(path));
        await rename(this.#drafts.path(name), path);
        await syncFolder(dirname(path));
      } finally {
        await discard();
      }
    });

  read = (cluster: string, segment: Segment) =>
    this.#folder.use<Uint8Array | undefined>(
      async () =>
        (await ifExists(readFile(this.#path(cluster, segment)))) ??
        ifExists(readFile(this.#path(cluster, segment, SENT))),
    );

  markSent = (cluster: string, segment: Segment) =>
    this.#folder.use(() =>
      ifExists(rename(this.#path(cluster, segment), this.#path(cluster, segment, SENT))),
    );

  remove = (cluster: string, segments: Segment[]) =>
    this.#folder.use(async () => {
      for (const segment of segments)
        for (const ending of ['', SENT]) await rm(this.#path(cluster, segment, ending), { force: true });
    });
}
