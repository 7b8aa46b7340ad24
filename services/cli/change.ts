import { hostname, userInfo } from 'node:os';
import ms from 'ms';
import type { PlannedStep } from '../../shared/contracts/commands.ts';
import { QuorateError, type Reason } from '../../shared/contracts/errors.ts';
import type { ClusterView, OperationView } from '../../shared/contracts/views.ts';
import { list } from '../../shared/domain/words.ts';
import { childOf } from '../../shared/runtime/abort.ts';
import { systemClock } from '../../shared/runtime/clock.ts';
import type { Quorate, Receipt } from '../../shared/sdk/client.ts';
import { DetailedError } from './exit.ts';
import type { ChangeFlags } from './flags.ts';
import { labelOf, progressOf } from './progress.ts';
import { withClient } from './session.ts';
import { print, printJson, printWarnings, table } from './terminal.ts';

/** The fields that every command's body shares. */
export interface Common {
  id: string | undefined;
  dryRun: boolean;
  by: string;
}

export interface Change {
  /** The cluster whose view, and change of endpoints, ends the output. */
  cluster?: string;
  send(quorate: Quorate, common: Common, options: { signal: AbortSignal }): Promise<Receipt>;
  /** What the operation has done, given the hosts of its members as a phrase. It precedes the verdict. */
  did?(hosts: string, operation: OperationView): string;
  /** The same for a command that takes effect at once, given the views from before and after it. */
  changed?(before: ClusterView, after: ClusterView): string[];
  /** What is so once the operation is done, where the cluster's verdict does not say it. */
  outcome?: string;
  /** Print the endpoints even if they have not changed. */
  showEndpoints?: boolean;
  /** More fields for the result in JSON. */
  details?(): object;
}

export function whoAmI(): string {
  try {
    return `${userInfo().username}@${hostname()}`.slice(0, 128);
  } catch {
    // A container's user often has no entry in the password file.
    return `uid ${process.getuid?.()}@${hostname()}`.slice(0, 128);
  }
}

function stillGoing(
  timeoutMs: number,
  operation: OperationView | undefined,
  outage: Reason | undefined,
): Reason {
  const stages =
    operation?.members.map((member) => `${labelOf(member, operation)} is at ${member.stage}`) ?? [];
  const waits = outage ? [outage] : (operation?.waitingFor ?? []);
  return {
    code: 'timeout',
    message: [
      `still in progress after ${ms(timeoutMs)}${stages.length > 0 ? `: ${stages.join(', ')}` : ''}`,
      ...waits.map(({ message }) => message),
    ].join('; '),
    hint: `Only the waiting has ended: the operation goes on. Follow it with: quorate status ${operation?.clusters[0] ?? ''}`.trim(),
  };
}

/** Shows an operation until it is done. At the timeout, of which `spentMs` are gone, it throws with where things stand. */
export async function follow(
  receipt: Pick<Receipt, 'changed' | 'seq' | 'operation' | 'wait'>,
  timeoutMs: number,
  interrupted: AbortSignal,
  spentMs = 0,
): Promise<OperationView | undefined> {
  const progress = await progressOf(receipt.changed ? receipt.seq : 0);
  const waiting = childOf(interrupted);
  let latest: OperationView | undefined;
  let outage: Reason | undefined;
  const cancel = systemClock.after(Math.max(0, timeoutMs - spentMs), () => {
    const details = {
      operation: receipt.operation,
      state: latest?.state,
      members: latest?.members,
      waitingFor: latest?.waitingFor,
    };
    waiting.abort(new DetailedError(stillGoing(timeoutMs, latest, outage), details));
  });
  try {
    return await receipt.wait({
      signal: waiting.signal,
      onProgress(operation) {
        [latest, outage] = [operation, undefined];
        progress.show(operation);
      },
      onOutage(reason) {
        outage = reason;
        progress.outage(reason);
      },
    });
  } catch (error) {
    if (!(error instanceof QuorateError) || latest?.state !== 'failed') throw error;
    throw new DetailedError(error.toJSON(), {
      operation: latest.id,
      state: latest.state,
      members: latest.members,
    });
  } finally {
    cancel();
    waiting.abort();
    progress.end();
  }
}

export function stepLines(steps: PlannedStep[]): string[] {
  if (steps.length === 0) return ['No steps would be taken now.'];
  const rows = steps.map((step, index) => [
    `${index + 1}.`,
    step.cluster,
    step.description,
    `${step.voters}`,
    `${step.failureTolerance}`,
  ]);
  return table([['', 'CLUSTER', 'STEP', 'VOTERS', 'CAN LOSE'], ...rows]);
}

export function endpointLines(
  before: ClusterView | undefined,
  after: ClusterView,
  always: boolean,
): string[] {
  // A host that was away during a restore serves on its old endpoint once it has caught up.
  const due = after.members.flatMap(({ clientUrl }) =>
    clientUrl && before?.incarnation !== after.incarnation && before?.endpoints.includes(clientUrl)
      ? clientUrl
      : [],
  );
  const [was, now] = [before?.endpoints, [...new Set([...after.endpoints, ...due])]].map((urls) =>
    urls?.toSorted().join(','),
  );
  if (was && was !== now && !always)
    return [
      `The endpoints have changed. Update clients that keep a list of them.`,
      `  was: ${was}`,
      `  now: ${now}`,
    ];
  // A cluster that had never served had no endpoints for a client to keep.
  return always || (before && was !== now) ? [`Endpoints: ${after.endpoints.join(',')}`] : [];
}

/** Sends a command, follows its operation, and reports the result. */
export function runChange(flags: ChangeFlags, change: Change): Promise<void> {
  return withClient(flags, async (quorate, signal) => {
    // The views only add to the report, so an operation that went well is not failed for lack of one.
    const view = async () =>
      change.cluster === undefined || flags.dryRun || !flags.wait
        ? undefined
        : quorate
            .cluster(change.cluster, { signal })
            .catch((error) => (error instanceof QuorateError ? undefined : Promise.reject(error)));
    const before = change.showEndpoints ? undefined : await view();
    const receipt = await change.send(
      quorate,
      { id: flags.id, dryRun: flags.dryRun ?? false, by: whoAmI() },
      { signal },
    );
    const { wait: _, ...accepted } = { ...receipt, ...change.details?.() };
    printWarnings(accepted.warnings);

    if (flags.dryRun)
      return flags.json
        ? printJson(accepted)
        : print(...stepLines(accepted.steps ?? []), 'This was a dry run: nothing was changed.');
    if (!flags.wait && !accepted.done) {
      return flags.json
        ? printJson(accepted)
        : print(`Recorded as operation ${accepted.operation}. It goes on by itself.`);
    }
    const operation = accepted.done ? undefined : await follow(receipt, flags.timeout, signal);
    const after = await view();
    const notes = operation?.notes ?? [];
    if (flags.json)
      return printJson({
        ...accepted,
        done: true,
        notes,
        snapshot: operation?.snapshot,
        endpoints: after?.endpoints,
        previousEndpoints: before?.endpoints,
        cluster: after,
      });
    const unconfirmed = change.cluster
      ? []
      : notes.flatMap(({ code, host }) => (code === 'stand-down-pending' && host) || []);
    printWarnings(notes, 'note');
    print(
      ...(accepted.changed || operation ? [] : ['Nothing to change.']),
      ...(operation?.snapshot ? [`Saved snapshot ${operation.snapshot.id} first.`] : []),
      ...(operation && change.did
        ? [change.did(list(operation.members.map(({ host }) => host)), operation)]
        : []),
      ...((accepted.changed && before && after && change.changed?.(before, after)) || []),
      change.outcome ?? after?.summary ?? 'Done.',
      ...(unconfirmed.length > 0
        ? [`etcd may still be running on ${list(unconfirmed)}: see the note above.`]
        : []),
      ...(after ? endpointLines(before, after, change.showEndpoints ?? false) : []),
    );
  });
}
