import { createHash } from 'node:crypto';

const EMPTY_BYTES = 20_480;
/** etcd's default quota. */
const QUOTA_BYTES = 2 * 1024 ** 3;
const PAGE_BYTES = 1024;
const DIGEST_BYTES = 32;
/** Where a snapshot holds its contents. bbolt leaves that part of its first page unused. */
export const CONTENTS = { from: PAGE_BYTES / 2, to: PAGE_BYTES };

/** One member's copy of its cluster's data, on disk. */
export interface Copy {
  /** The term of the last entry in this copy. */
  term: number;
  revision: number;
  alarms: string[];
  fences?: string[];
  /** The size of the database file, which only a defrag reduces. */
  fileBytes: number;
  /** The cluster's minor version as this member last knew it. An older etcd refuses the data. */
  minor: number;
  /** Set if the values differ from those that were written. Copies with the same flaw have the same hash. */
  flaw?: string;
  /** etcd keeps this alarm in the database too. */
  corruptAlarm?: boolean;
}

export const newCopy = (revision = 1): Copy => ({
  term: 1,
  revision,
  alarms: [],
  fileBytes: EMPTY_BYTES,
  minor: 0,
});

/** The contents of a snapshot. */
export interface Contents {
  clusterId: string;
  revision: number;
  /** etcd keeps its alarms in the database. */
  alarms: string[];
}

/** A cluster's data, as far as the judges need it: the writes are counted, and have no keys. */
export class Keyspace {
  /** The revision of the last acknowledged write. */
  revision = 1;
  usedBytes = EMPTY_BYTES;
  /** What the keys take up that no client has deleted. */
  liveBytes = EMPTY_BYTES;
  wasFilled = false;
  minor = 0;
  /** The minor version to which a downgrade is enabled. */
  downgradeTo: number | undefined;
  /** The ids of the members for which NOSPACE has been raised. */
  alarms: string[] = [];
  corruptAlarm = false;
  /** The ids of the members for which an agent has raised CORRUPT. */
  fences: string[] = [];

  /** Sets the cluster's version from its members' versions. A downgrade ends once all members run the older one. */
  agreeOn(minors: number[]) {
    this.minor = this.downgradeTo ?? Math.min(...minors);
    if (Math.max(...minors) === this.downgradeTo) this.downgradeTo = undefined;
  }

  /** A new member must not be older than the cluster's version, and none joins while a downgrade is enabled. */
  admits(minor: number) {
    return this.downgradeTo === undefined && minor >= this.minor;
  }

  /** Updates the copy of a member that is connected to the leader. */
  replicate(copy: Copy, term: number) {
    copy.term = term;
    copy.revision = this.revision;
    copy.fileBytes = Math.max(copy.fileBytes, this.usedBytes);
    copy.minor = this.minor;
    copy.alarms = this.alarms;
    copy.corruptAlarm = this.corruptAlarm;
    copy.fences = this.fences;
  }

  /** Returns whether the write is acknowledged. One member that is over its quota stops all writes. */
  write(members: { id: string; copy: Copy }[]) {
    if (this.corruptAlarm) return false;
    if (this.fences.length > 0) return false;
    const full = members.find(({ copy }) => copy.fileBytes >= QUOTA_BYTES);
    if (full && this.alarms.length === 0) this.alarms = [full.id];
    if (this.alarms.length === 0) this.revision++;
    return this.alarms.length === 0;
  }

  /** Fills the quota with keys that are then deleted. */
  fill() {
    this.usedBytes = QUOTA_BYTES;
    this.wasFilled = true;
  }

  /** Fills the quota with keys that stay, until the function that it returns deletes them. */
  fillForGood() {
    this.fill();
    this.liveBytes = QUOTA_BYTES;
    return () => Object.assign(this, { liveBytes: EMPTY_BYTES });
  }

  disarm(id: string) {
    this.alarms = this.alarms.filter((other) => other !== id);
  }

  compact() {
    this.usedBytes = this.liveBytes;
  }
}

const sha256 = (bytes: Uint8Array) => createHash('sha256').update(bytes).digest();

/** Builds a snapshot in etcd's format: bbolt's magic, version and length, whole pages, and then their SHA-256. */
export function snapshotOf(contents: Contents, pageCount = 1): Buffer {
  const pages = Buffer.alloc(pageCount * PAGE_BYTES, ' ');
  for (const [index, word] of [0xed0cdaed, 2, PAGE_BYTES].entries())
    pages.writeUInt32LE(word, 16 + 4 * index);
  pages.writeBigUInt64LE(BigInt(pageCount), 56);
  pages.write(JSON.stringify(contents), CONTENTS.from);
  return Buffer.concat([pages, sha256(pages)]);
}

/** Returns a snapshot's contents, or undefined if it is damaged or truncated. */
export function parseSnapshot(snapshot: Buffer): Contents | undefined {
  const pages = snapshot.subarray(0, -DIGEST_BYTES);
  if (!sha256(pages).equals(snapshot.subarray(-DIGEST_BYTES))) return undefined;
  return JSON.parse(pages.toString('utf8', CONTENTS.from, CONTENTS.to));
}
