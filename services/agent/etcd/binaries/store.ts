import { open } from 'node:fs/promises';
import type { Assignment } from '../../../../shared/contracts/assignment.ts';
import { messageOf, type Reason } from '../../../../shared/contracts/errors.ts';
import { KeyedMutex } from '../../../../shared/runtime/keyed-mutex.ts';
import { stampOf } from '../../host/file-memo.ts';
import { type AgentOptions, type MemberRef, pathsOf } from '../../host/options.ts';
import { readMember } from '../../host/records.ts';
import { isReleased } from '../../member/record.ts';
import { BinaryCache, nameOfCopy } from './cache.ts';
import { Binaries, type Binary, type Program } from './installed.ts';
import { Pins } from './pins.ts';

/** A copy that cannot be made is tried again this seldom, since each try reads and writes the whole program. */
const RETRY_MS = 60_000;

const works = (binary: Binary): binary is Program => 'version' in binary;

async function isScript(path: string): Promise<boolean> {
  const file = await open(path, 'r');
  const { buffer } = await file.read(Buffer.alloc(2), 0, 2, 0).finally(() => file.close());
  return buffer.toString() === '#!';
}

/**
 * The etcd programs that a host can run: those that are installed, and the agent's own copies of those that members
 * have run. So no package manager changes a member's version.
 */
export class BinaryStore {
  readonly #options: AgentOptions;
  readonly #claimFolder: () => Promise<void>;
  readonly #installed: Binaries;
  readonly #copies: BinaryCache;
  readonly #pins: Pins;
  readonly #mutex = new KeyedMutex();
  /** By path: the last try at copying an installed program, if it failed. */
  readonly #setbacks = new Map<string, { stamp: string; at: number; why: string }>();

  /** `claimFolder` fails while nothing may be written under the agent's folder. */
  constructor(options: AgentOptions, claimFolder: () => Promise<void>) {
    this.#options = options;
    this.#claimFolder = claimFolder;
    this.#installed = new Binaries(options.etcdBins);
    this.#copies = new BinaryCache(pathsOf(options).programs);
    this.#pins = new Pins(options);
  }

  /** Installed programs come first, so that a start picks up a rebuild of the same version. */
  async list(): Promise<Binary[]> {
    const [installed, names] = await Promise.all([
      this.#installed.list(),
      this.#pins.copies().catch(() => []),
    ]);
    const kept = await Promise.all(names.map((name) => this.#copies.intact(name)));
    return [...installed, ...kept.filter((copy) => copy !== undefined)];
  }

  async versions(): Promise<string[]> {
    return [...new Set((await this.list()).filter(works).map(({ version }) => version))];
  }

  /** The version that a member last ran, and its copy of that. */
  async lastRunBy(member: MemberRef): Promise<{ version: string; copy?: Program } | undefined> {
    const pin = await this.#pins.of(member);
    return pin && { version: pin.version, copy: await this.#copies.intact(pin.copy ?? '') };
  }

  /** A program's copy, or why there can be none. */
  async copyOf(program: Program): Promise<Program | string> {
    const { path } = program;
    if (!this.#options.etcdBins.includes(path)) return program;
    const stamp = await stampOf(path).catch(messageOf);
    const last = this.#setbacks.get(path);
    if (last?.stamp === stamp && performance.now() - last.at < RETRY_MS) return last.why;
    try {
      await this.#claimFolder();
      return await this.#copies.of(program);
    } catch (error) {
      const why = messageOf(error).trim().split('\n').at(-1) ?? '';
      this.#setbacks.set(path, { stamp, at: performance.now(), why });
      return why;
    }
  }

  /** The file to run for a program. A wrapper script may look for things beside itself, so its copy is a last resort. */
  async fileFor(program: Program): Promise<Program> {
    const copy = await this.copyOf(program);
    return typeof copy === 'string' || (await isScript(program.path)) ? program : copy;
  }

  /** Notes that a member runs this program, and keeps a copy of it for as long as that holds. */
  pin(member: MemberRef, program: Program): Promise<void> {
    return this.#mutex.run('pins', async () => {
      const copy = await this.copyOf(program);
      await this.#claimFolder();
      const name = typeof copy === 'string' ? undefined : nameOfCopy(copy);
      if (await this.#pins.set(member, program.version, name)) await this.#collect();
    });
  }

  unpin(member: MemberRef): Promise<void> {
    return this.#pins.drop(member);
  }

  /** Copies what is installed, so that no member's first start waits for that, and deletes what is of no more use. */
  async open(): Promise<void> {
    for (const program of (await this.#installed.list()).filter(works)) await this.copyOf(program);
    await this.#mutex.run('pins', () => this.#collect());
  }

  /** A retired member's copy stays until now, since the member that replaces it may need that version. */
  async #collect(): Promise<void> {
    for (const member of await this.#pins.members()) {
      const { record } = await readMember(this.#options.dir, member);
      if (record?.retired && !isReleased(record)) await this.#pins.drop(member);
    }
    await this.#copies.collect(() => this.#pins.copies(), (await this.#installed.list()).filter(works));
  }

  /** Makes good a lost pin or copy of the version that a member runs, or warns that it cannot. */
  async tend(assignment: Assignment, version: string): Promise<Reason | undefined> {
    if ((await this.lastRunBy(assignment))?.copy?.version === version) return undefined;
    const program = (await this.list()).filter(works).find((it) => it.version === version);
    const copy = program ? await this.copyOf(program) : 'it is no longer installed';
    if (program) await this.pin(assignment, program);
    if (typeof copy !== 'string') return undefined;
    const { host, dir } = this.#options;
    return {
      code: 'binary-not-kept',
      host,
      message: `the agent on ${host} has no copy of etcd ${version}, which its member runs: ${copy}`,
      hint: `The member can start again only while that version is installed. The agent needs room in ${dir}, and to run programs from there.`,
    };
  }
}
