import type { Assignment } from '../../../../shared/contracts/assignment.ts';
import { errorMessage, type Reason } from '../../../../shared/contracts/errors.ts';
import { bytesAt, withFile } from '../../../../shared/runtime/files.ts';
import { KeyedMutex } from '../../../../shared/runtime/keyed-mutex.ts';
import { FileMemo, readFileStamp } from '../../host/file-memo.ts';
import { type AgentOptions, agentPaths, type MemberRef } from '../../host/options.ts';
import { readMember } from '../../host/records.ts';
import { isReleased } from '../../member/record.ts';
import { BinaryCache, getCopyName } from './cache.ts';
import { type Binary, describeBinary, type Program, readVersion } from './installed.ts';
import { Pins } from './pins.ts';

/** A failed copy is tried again only after this long, because each attempt reads and writes the whole program. */
const RETRY_MS = 60_000;

const isProgram = (binary: Binary): binary is Program => 'version' in binary;

const isScript = async (path: string): Promise<boolean> =>
  (await withFile(path, (file) => bytesAt(file, 0, 2))).toString() === '#!';

/**
 * Provides the etcd programs that a host can run: the installed ones, and the agent's own copies of those that members
 * have run. Because of the copies, a package manager cannot change a member's version.
 */
export class BinaryStore {
  readonly #options: AgentOptions;
  readonly #claimFolder: () => Promise<void>;
  readonly #versions = new FileMemo(readVersion);
  readonly #cache: BinaryCache;
  readonly #pins: Pins;
  readonly #mutex = new KeyedMutex();
  /** The last failed attempt to copy each installed program, by its path. */
  readonly #copyFailures = new Map<string, { stamp: string; at: number; why: string }>();

  /** `claimFolder` fails while nothing may be written under the agent's folder. */
  constructor(options: AgentOptions, claimFolder: () => Promise<void>) {
    this.#options = options;
    this.#claimFolder = claimFolder;
    this.#cache = new BinaryCache(agentPaths(options).programs);
    this.#pins = new Pins(options);
  }

  #listInstalled(): Promise<Binary[]> {
    return Promise.all(this.#options.etcdBins.map((path) => describeBinary(path, this.#versions)));
  }

  /** Installed programs come first, so that a start picks up a rebuild of the same version. */
  async list(): Promise<Binary[]> {
    const [installed, names] = await Promise.all([
      this.#listInstalled(),
      this.#pins.listCopies().catch(() => []),
    ]);
    const kept = await Promise.all(names.map((name) => this.#cache.findIntact(name)));
    return [...installed, ...kept.filter((copy) => copy !== undefined)];
  }

  async programs(): Promise<Program[]> {
    return (await this.list()).filter(isProgram);
  }

  async versions(): Promise<string[]> {
    return [...new Set((await this.programs()).map(({ version }) => version))];
  }

  /** Returns the version that a member last ran, and the copy of that version. */
  async lastRunBy(member: MemberRef): Promise<{ version: string; copy?: Program } | undefined> {
    const pin = await this.#pins.read(member);
    return pin && { version: pin.version, copy: await this.#cache.findIntact(pin.copy ?? '') };
  }

  /** Returns a program's copy, which is made if it is missing, or says why it cannot be made. */
  async ensureCopy(program: Program): Promise<Program | string> {
    const { path } = program;
    if (!this.#options.etcdBins.includes(path)) return program;
    const stamp = await readFileStamp(path).catch(errorMessage);
    const last = this.#copyFailures.get(path);
    if (last?.stamp === stamp && performance.now() - last.at < RETRY_MS) return last.why;
    try {
      await this.#claimFolder();
      return await this.#cache.ensureCopy(program);
    } catch (error) {
      const why = errorMessage(error).trim().split('\n').at(-1) ?? '';
      this.#copyFailures.set(path, { stamp, at: performance.now(), why });
      return why;
    }
  }

  /**
   * Returns the file to run for a program, which is usually its copy. A wrapper script is run in place, because it may
   * look for files beside itself.
   */
  async prepareFile(program: Program): Promise<Program> {
    const copy = await this.ensureCopy(program);
    return typeof copy === 'string' || (await isScript(program.path)) ? program : copy;
  }

  /** Records that a member runs this program, and keeps a copy of the program for as long as it does. */
  pin(member: MemberRef, program: Program): Promise<void> {
    return this.#mutex.run('pins', async () => {
      const copy = await this.ensureCopy(program);
      await this.#claimFolder();
      const name = typeof copy === 'string' ? undefined : getCopyName(copy);
      if (await this.#pins.set(member, program.version, name)) await this.#deleteUnused();
    });
  }

  /** Keeps a copy of a program that is not installed, and records that a member runs it. */
  adopt(member: MemberRef, program: Program): Promise<void> {
    return this.#mutex.run('pins', async () => {
      await this.#claimFolder();
      await this.#pins.set(member, program.version, getCopyName(await this.#cache.ensureCopy(program)));
    });
  }

  unpin(member: MemberRef): Promise<void> {
    return this.#pins.delete(member);
  }

  /** Copies the installed programs, so that no member's first start waits for that, and deletes the unused copies. */
  async open(): Promise<void> {
    for (const program of (await this.#listInstalled()).filter(isProgram)) await this.ensureCopy(program);
    await this.#mutex.run('pins', () => this.#deleteUnused());
  }

  /** A retired member's pin is dropped only here, because the member that replaces it may need that version. */
  async #deleteUnused(): Promise<void> {
    for (const member of await this.#pins.listMembers()) {
      const { record } = await readMember(this.#options.dir, member);
      if (record?.retired && !isReleased(record)) await this.#pins.delete(member);
    }
    await this.#cache.deleteUnused(
      () => this.#pins.listCopies(),
      (await this.#listInstalled()).filter(isProgram),
    );
  }

  /** Restores a lost pin or copy of the version that a member runs, or returns a warning if it cannot. */
  async maintain(assignment: Assignment, version: string): Promise<Reason | undefined> {
    if ((await this.lastRunBy(assignment))?.copy?.version === version) return undefined;
    const program = (await this.programs()).find((it) => it.version === version);
    const copy = program ? await this.ensureCopy(program) : 'it is no longer installed';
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
