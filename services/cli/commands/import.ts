import type { Command } from 'commander';
import { DetailedError, QuorateError, type Reason, UsageError } from '../../../shared/contracts/errors.ts';
import { ImportPlan } from '../../../shared/contracts/survey.ts';
import { sleep, systemClock } from '../../../shared/runtime/clock.ts';
import { list } from '../../../shared/runtime/words.ts';
import type { CommandBody, Receipt } from '../../../shared/sdk/options.ts';
import { print, printWarnings } from '../../../shared/terminal/print.ts';
import { type CaFlags, readPem } from '../ca-files.ts';
import { runChange } from '../change.ts';
import { type ChangeFlags, changeCommand, commaList, path } from '../flags.ts';
import { importPlanLines } from '../output/import-plan.ts';
import { readPassword } from '../password.ts';

interface Flags extends ChangeFlags, Pick<CaFlags, 'caCert' | 'caKey'> {
  hosts: string[];
  observe?: boolean;
  clusterId?: string;
  user?: string;
  passwordFile?: string;
  unset?: string[];
  allowDowntime?: boolean;
  yes?: boolean;
}

/** How often the command is sent again while the agents wait for root. */
const ROOT_POLL_MS = 500;

const findPlan = (error: unknown): ImportPlan | undefined =>
  error instanceof DetailedError && 'found' in error.details
    ? ImportPlan.safeParse(error.details.found).data
    : undefined;

async function buildBody(flags: Flags): Promise<CommandBody<'import'>> {
  const { hosts, observe, clusterId, user, passwordFile, unset, allowDowntime, caCert, caKey } = flags;
  if (caKey !== undefined && caCert === undefined) throw new UsageError('--ca-key needs --ca-cert');
  return {
    hosts,
    observe,
    clusterId,
    user,
    unset,
    allowDowntime,
    caCert: caCert && (await readPem('--ca-cert', caCert)),
    caKey: caKey && (await readPem('--ca-key', caKey)),
    password: passwordFile && (await readPassword(passwordFile)),
  };
}

/** Sends the command, and repeats it for as long as its only obstacle is that root has yet to run the hand-over. */
async function sendAwaitingRoot(
  send: () => Promise<Receipt>,
  flags: Flags,
  signal: AbortSignal,
): Promise<Receipt> {
  const deadline = systemClock.now() + (flags.dryRun || !flags.wait ? 0 : flags.timeout);
  const shown = new Set<string>();
  for (;;) {
    try {
      return await send();
    } catch (error) {
      const plan = findPlan(error);
      if (!plan) throw error;
      // That wait can take hours, in which an agent may well miss one request.
      const needsRoot = plan.obstacles.every(
        ({ code }) => code === 'root-needed' || (code === 'agent-silent' && shown.size > 0),
      );
      if (!needsRoot || flags.dryRun || !flags.wait) {
        if (!flags.json) print(...importPlanLines(plan));
        throw error;
      }
      for (const obstacle of plan.obstacles) {
        if (!shown.has(obstacle.message)) printWarnings([obstacle], 'waiting');
        shown.add(obstacle.message);
      }
      if (systemClock.now() >= deadline) throw new QuorateError(rootAwaited(plan.obstacles));
      await sleep(systemClock, ROOT_POLL_MS, signal);
      signal.throwIfAborted();
    }
  }
}

const rootAwaited = (obstacles: Reason[]): Reason => ({
  code: 'timeout',
  message: `still waiting for root on ${list(obstacles.flatMap(({ host }) => host ?? []))}`,
  hint: 'Nothing has been recorded. Run the import again once that command runs.',
});

export const importCluster = (program: Command) =>
  changeCommand(program, 'import <cluster>')
    .description('observe or take over an etcd cluster that runs without Quorate, where it runs')
    .requiredOption('--hosts <a,b,c>', 'the hosts of all its members', commaList)
    .option('--observe', 'only watch it and take snapshots, and change nothing on its hosts')
    .option('--ca-cert <file>', 'the CA of its client ports, in PEM, with its issuers if it has any', path)
    .option(
      '--ca-key <file>',
      "that CA's private key, so that Quorate can issue from it; the server stores it encrypted",
      path,
    )
    .option('--user <name>', "a user with the role root, if etcd's auth is on (default: root)")
    .option('--password-file <file>', "a file with that user's password, or - for standard input", path)
    .option('--unset <flag>', 'a flag of the old members to drop; may be repeated', commaList)
    .option('--cluster-id <id>', 'the etcd cluster that is meant, if the hosts run several')
    .option(
      '--allow-downtime',
      'take over a cluster of one or two voters, which serves no writes while one restarts',
    )
    .option('--yes', 'confirm that the old supervisors are to let go')
    .action(async (cluster: string, flags: Flags) => {
      if (!flags.yes && !flags.observe && !flags.dryRun)
        throw new UsageError(
          `this restarts each member of ${cluster} under Quorate, and its old supervisor lets go for good`,
          'See the plan with --dry-run, or only watch the cluster with --observe. To go ahead, add --yes.',
        );
      const body = await buildBody(flags);
      return runChange(flags, {
        cluster,
        showEndpoints: true,
        doneLine: (hosts) =>
          flags.observe
            ? `Quorate observes the members on ${hosts}, and changes nothing there.`
            : `Quorate runs the members on ${hosts}.`,
        async send(quorate, common, { signal }) {
          const receipt = await sendAwaitingRoot(
            () => quorate.send(cluster, 'import', { ...common, ...body }, { signal }),
            flags,
            signal,
          );
          if (receipt.found && flags.dryRun && !flags.json) print(...importPlanLines(receipt.found));
          return receipt;
        },
      });
    });
