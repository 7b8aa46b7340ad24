import type { Message } from '../../../shared/bus/bus.ts';
import { hasCode, QuorateError, type Reason, refuse } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import type { Snapshot, Verification } from '../../../shared/contracts/snapshots.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import {
  ReadRequest,
  ScratchAnswer,
  type ScratchRequest,
  type ScratchResult,
} from '../../../shared/contracts/transfer.ts';
import { checkCapabilities } from '../../../shared/domain/engine/capabilities.ts';
import { currentReport } from '../../../shared/domain/model/planner-input.ts';
import { cannotVerify, verifyFailed, verifying } from '../../../shared/reasons/snapshots.ts';
import type { JobContext } from '../../../shared/runtime/jobs.ts';
import { ask } from '../../../shared/transfer/chunks.ts';
import { Spool } from '../../../shared/transfer/spool.ts';
import type { SnapshotDeps } from './deps.ts';
import { listScratchHosts } from './sources.ts';
import { toReason } from './store.ts';

/**
 * Compares what the scratch etcd holds with what was recorded. Hashes are comparable only if no compaction came between
 * the member's hash and its snapshot, and versions of etcd differ in how they hash deleted keys.
 */
export function judgeRestore(
  { hashed, lastRevision, revision, etcdVersion }: Snapshot,
  found: ScratchResult,
) {
  const due = lastRevision ?? revision ?? 0;
  if (found.revision < due) return { fault: `etcd has revision ${found.revision}, and not ${due}` };
  const isSameRevision =
    hashed && (hashed.revision > hashed.compactRevision || hashed.revision === found.revision);
  const isComparable = isSameRevision && hashed.compactRevision === found.compactRevision;
  if (isComparable && hashed.hash !== found.hash && etcdVersion === found.etcdVersion)
    return { fault: `the hash of its keys is ${found.hash}, and the member's was ${hashed.hash}` };
  // A lease may expire while the scratch etcd runs, which raises its revision.
  return {
    revision: lastRevision ?? found.revision,
    compared: Boolean(isComparable && hashed.hash === found.hash),
  };
}

/** Has a host restore the stored copy of a snapshot into a scratch etcd, and records the outcome beside the snapshot. */
export class TestRestore {
  readonly #deps: SnapshotDeps;
  readonly #scheduler: string;
  readonly #cluster: string;
  readonly #snapshot: Snapshot;
  readonly #job: JobContext;

  constructor(deps: SnapshotDeps, scheduler: string, cluster: string, snapshot: Snapshot, job: JobContext) {
    this.#deps = { ...deps, signal: job.signal };
    this.#scheduler = scheduler;
    this.#cluster = cluster;
    this.#snapshot = snapshot;
    this.#job = job;
  }

  /** Throws if no host could find out, which says nothing about the snapshot. */
  async run(named?: string): Promise<Verification> {
    const { state, store, log } = this.#deps;
    const obstacles: Reason[] = [];
    for (const host of named ? [named] : listScratchHosts(this.#cluster, state.input())) {
      const verification = await this.#tryOn(host).catch((error) => {
        if (!hasCode(error, 'snapshot-unverified') && !hasCode(error, 'agent-outdated')) throw error;
        obstacles.push(error.toJSON());
      });
      if (!verification) continue;
      const { id } = this.#snapshot;
      await store.recordVerification(this.#cluster, id, verification);
      if (verification.failure) log.warn({ cluster: this.#cluster }, verification.failure.message);
      else log.info({ cluster: this.#cluster }, `snapshot ${id} has been proven to restore, on ${host}`);
      return verification;
    }
    const [first = cannotVerify(undefined, 'no host that may hold its data has an agent that answers')] =
      obstacles;
    throw new QuorateError({
      ...first,
      message: obstacles.map(({ message }) => message).join('; ') || first.message,
    });
  }

  async #tryOn(host: string): Promise<Verification> {
    const { clock } = this.#deps;
    const stamp = () => ({ at: clock.wall().toISOString(), host });
    try {
      const found = await this.#restoreOn(host);
      const { fault, ...facts } = judgeRestore(this.#snapshot, found);
      const failure =
        fault === undefined ? undefined : verifyFailed(this.#cluster, this.#snapshot.id, host, fault);
      return {
        ...stamp(),
        etcdVersion: found.etcdVersion,
        revision: found.revision,
        hash: found.hash,
        ...facts,
        failure,
      };
    } catch (error) {
      if (!hasCode(error, 'snapshot-damaged') && !hasCode(error, 'snapshot-unrestorable')) throw error;
      const { hint } = verifyFailed(this.#cluster, this.#snapshot.id, host, '');
      return { ...stamp(), failure: { ...error.toJSON(), hint } };
    }
  }

  async #restoreOn(host: string): Promise<ScratchResult> {
    const { bus, state, store, random, log } = this.#deps;
    const cluster = this.#cluster;
    const snapshot = this.#snapshot;
    const input = state.input();
    const { boot } = currentReport(host, input) ?? {};
    if (boot === undefined) throw new QuorateError(cannotVerify(host, 'no agent answers under that name'));
    const outdated = checkCapabilities('verify-snapshot', [host], input);
    if (outdated) throw new QuorateError(outdated);

    const job = random.id();
    const request: ScratchRequest = {
      job,
      cluster,
      snapshot,
      from: subjects.snapshotToVerify(cluster, this.#scheduler, job),
    };
    const spool = new Spool(store.stream(cluster, snapshot));
    const unsubscribe = bus.subscribe(request.from, async ({ body, caller, reply }: Message) => {
      const read = parseBody(ReadRequest, body);
      if (!read.ok || (caller && (caller.role !== 'host' || caller.name !== host))) return;
      const chunk = await spool.readAhead(read.value.chunk)?.catch((error) => refuse(toReason(error, log)));
      if (chunk) reply(chunk);
    });
    const agent = {
      subject: subjects.verifySnapshot(host, boot),
      silent: (why: string) => cannotVerify(host, `its agent does not answer (${why})`),
    };
    try {
      this.#job.report(verifying(snapshot.id, `${host} is restoring it into a scratch etcd`));
      for (;;) {
        const { result } = await ask(this.#deps, agent, request, ScratchAnswer);
        if (result) return result;
      }
    } finally {
      unsubscribe();
      await spool.close();
    }
  }
}
