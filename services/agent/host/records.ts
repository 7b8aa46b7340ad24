import { readdir, rm, stat } from 'node:fs/promises';
import { hasCode, type Reason } from '../../../shared/contracts/errors.ts';
import { ifExists, readJson, writeJson } from '../../../shared/runtime/files.ts';
import { MemberRecord } from '../member/record.ts';
import { agentPaths, type MemberRef } from './options.ts';

const RECORD_NAME = /^([\w-]+)\.([\w-]+)\.json(?:\.interim)?$/;

/** The files that an agent's folder holds for one member. */
export interface StoredMember extends MemberRef {
  record: MemberRecord | undefined;
  /** Why the member's file cannot be read. `record` is then the interim record, if there is one. */
  unreadable?: Reason;
  hasInterim: boolean;
}

const recordPaths = (dir: string) => agentPaths({ dir, etcdDir: '' });

/** A file can become readable again, as after an upgrade, and by then the interim record may be newer. */
function pickNewer(
  own: MemberRecord | undefined,
  interim: MemberRecord | undefined,
): MemberRecord | undefined {
  if (!own || !interim) return own ?? interim;
  const ahead = interim.assignment.decision.generation > own.assignment.decision.generation;
  return ahead ? { ...interim, hasStarted: interim.hasStarted || own.hasStarted } : own;
}

export async function readMember(dir: string, ref: MemberRef): Promise<StoredMember> {
  const paths = recordPaths(dir);
  const interim = await readJson(paths.interimRecord(ref), MemberRecord);
  const hasInterim = interim !== undefined;
  try {
    return {
      ...ref,
      hasInterim,
      record: pickNewer(await readJson(paths.record(ref), MemberRecord), interim),
    };
  } catch (error) {
    if (!hasCode(error, 'file-unreadable')) throw error;
    const hint = `It was not changed, and this member's etcd is not started while it is there. Run the version that wrote it, or move it away and the member goes on by itself.`;
    return { ...ref, hasInterim, record: interim, unreadable: { ...error.toJSON(), hint } };
  }
}

export async function readMembers(dir: string): Promise<StoredMember[]> {
  const refs = new Map<string, MemberRef>();
  for (const name of ((await ifExists(readdir(recordPaths(dir).records))) ?? []).sort()) {
    const [, cluster, member] = RECORD_NAME.exec(name) ?? [];
    if (cluster && member) refs.set(`${cluster}.${member}`, { cluster, member });
  }
  return Promise.all([...refs.values()].map((ref) => readMember(dir, ref)));
}

/**
 * Stores member records for the agent that holds the folder. An unreadable record is never overwritten, and affects
 * only its own member: the controller sends the assignment again, and it is kept in an interim record beside it.
 */
export class Records {
  readonly #dir: string;
  /** Why each member's file is unreadable, until that file is moved away. */
  readonly #unreadable = new Map<string, Reason>();
  /** Members whose file was ever unreadable. Its contents stay unknown after it is moved away. */
  readonly #everUnreadable = new Set<string>();
  /** Members that have an interim record. */
  readonly #interim = new Set<string>();

  constructor(dir: string) {
    this.#dir = dir;
  }

  async load(onUnreadable: (cluster: string, reason: Reason) => void): Promise<MemberRecord[]> {
    const members = await readMembers(this.#dir);
    for (const { cluster, member, unreadable, hasInterim } of members) {
      if (hasInterim) this.#interim.add(member);
      if (!unreadable) continue;
      this.#unreadable.set(member, unreadable);
      this.#everUnreadable.add(member);
      onUnreadable(cluster, unreadable);
    }
    return members.flatMap(({ record }) => record ?? []);
  }

  /** Whether it is unknown if the member's etcd was ever launched, because its record was unreadable. */
  hasUnknownPast({ member }: MemberRef): boolean {
    return this.#everUnreadable.has(member);
  }

  /** Returns why the member's etcd must not be started, for as long as its unreadable file exists. */
  async checkReadable(ref: MemberRef & { host: string }): Promise<Reason | undefined> {
    const reason = this.#unreadable.get(ref.member);
    if (reason && (await ifExists(stat(recordPaths(this.#dir).record(ref)))))
      return { ...reason, host: ref.host };
    this.#unreadable.delete(ref.member);
    return undefined;
  }

  async save(record: MemberRecord): Promise<void> {
    const { assignment } = record;
    const paths = recordPaths(this.#dir);
    const stored = { ...record, launched: record.launched || this.hasUnknownPast(assignment) };
    if (await this.checkReadable(assignment)) {
      this.#interim.add(assignment.member);
      return writeJson(paths.interimRecord(assignment), stored);
    }
    await writeJson(paths.record(assignment), stored);
    if (!this.#interim.has(assignment.member)) return;
    await rm(paths.interimRecord(assignment), { force: true });
    this.#interim.delete(assignment.member);
  }

  async drop({ assignment }: MemberRecord): Promise<void> {
    const paths = recordPaths(this.#dir);
    // With an unreadable file, only the interim record says that the member has retired, so it is kept.
    if (await this.checkReadable(assignment)) return;
    for (const path of [paths.record, paths.interimRecord]) await rm(path(assignment), { force: true });
  }
}
