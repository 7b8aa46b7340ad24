import { QuorateError, type Reason } from '../../shared/contracts/errors.ts';
import type { ClusterView, OperationView } from '../../shared/contracts/views.ts';
import type { ClusterVerb } from '../../shared/operations/index.ts';
import { list } from '../../shared/runtime/words.ts';
import type { Quorate } from '../../shared/sdk/client.ts';
import type { CommandBody, Receipt } from '../../shared/sdk/options.ts';
import { follow } from '../../shared/terminal/follow.ts';
import { print, printJson, printWarnings } from '../../shared/terminal/print.ts';
import type { ChangeFlags } from './flags.ts';
import { endpointLines, stepLines } from './output/wording.ts';
import { whoAmI, withClient } from './session.ts';

/** The fields that every command's body shares. */
interface CommonFields {
  id: string | undefined;
  dryRun: boolean;
  by: string;
}

/** What a command adds to the output that every change has. */
interface Wording {
  /** Says what the operation did, above the cluster's summary. `hosts` lists its members' hosts as a phrase. */
  doneLine?(hosts: string, operation: OperationView, receipt: Receipt): string;
  /** Says what a command without an operation did, from the views before and after it. */
  changeLines?(before: ClusterView, after: ClusterView): string[];
  /** The closing line, in place of the cluster's summary. */
  outcome?: string;
  /** Whether to print the endpoints even if they have not changed. */
  showEndpoints?: boolean;
  /** The CLI's own warnings, which are added to those of the reply. */
  warnings?: Reason[];
  /** Returns extra fields for the JSON result. */
  details?(): object;
}

interface Change extends Wording {
  /** The cluster whose summary and changed endpoints end the output. */
  cluster?: string;
  send(quorate: Quorate, common: CommonFields, options: { signal: AbortSignal }): Promise<Receipt>;
}

/** Stands for the receipt of a command that only shows a setting, since no flag asked to change it. */
export const UNCHANGED = { ok: true, changed: false, warnings: [], wait: undefined };

/** Runs a change that consists of one command on a cluster. */
export const changeCluster = <V extends ClusterVerb>(
  flags: ChangeFlags,
  cluster: string,
  verb: V,
  body: CommandBody<V>,
  wording: Wording = {},
): Promise<void> =>
  runChange(flags, {
    ...wording,
    cluster: wording.outcome === undefined ? cluster : undefined,
    send: (quorate, common, options) => quorate.send(cluster, verb, { ...common, ...body }, options),
  });

/** Sends a command, follows its operation, and reports the result. */
export function runChange(flags: ChangeFlags, change: Change): Promise<void> {
  return withClient(flags, async (quorate, signal) => {
    // The views only add detail to the output, so a failed query does not fail the command.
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
    const { wait: _, ...accepted } = {
      ...receipt,
      warnings: [...receipt.warnings, ...(change.warnings ?? [])],
      ...change.details?.(),
    };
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
      ...(operation && change.doneLine
        ? [change.doneLine(list(operation.members.map(({ host }) => host)), operation, receipt)]
        : []),
      ...((accepted.changed && before && after && change.changeLines?.(before, after)) || []),
      change.outcome ?? after?.summary ?? 'Done.',
      ...(unconfirmed.length > 0
        ? [`etcd may still be running on ${list(unconfirmed)}: see the note above.`]
        : []),
      ...(after ? endpointLines(before, after, change.showEndpoints ?? false) : []),
    );
  });
}
