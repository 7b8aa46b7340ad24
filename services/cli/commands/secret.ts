import type { Command } from 'commander';
import { hasCode, QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import { isUnderWay, type SecretStatus } from '../../../shared/contracts/secret-rotation.ts';
import type { ClusterView } from '../../../shared/contracts/views.ts';
import { keptUnderOldSecret } from '../../../shared/reasons/secret.ts';
import { sleep, systemClock } from '../../../shared/runtime/clock.ts';
import type { Quorate } from '../../../shared/sdk/client.ts';
import {
  escapeControls,
  print,
  printJson,
  printToStderr,
  printWarnings,
} from '../../../shared/terminal/print.ts';
import { type ChangeFlags, type ClientFlags, changeCommand, clientCommand } from '../flags.ts';
import { checkOwnWritable, renewOwnCredentials } from '../own-credentials.ts';
import { withClient } from '../session.ts';

const POLL_MS = 200;
/** A wait that ends sooner than this is not worth a line. */
const BRIEF_MS = 2000;
/** The bus refuses logins for a moment whenever it reloads, and this command's own file changes meanwhile. */
const REFUSED_FOR_MS = 10_000;

const isFinished = ({ phase, waitingFor }: SecretStatus): boolean =>
  !phase || (!isUnderWay({ phase }) && waitingFor.length === 0);

/** Follows a rotation, and keeps the caller's own file working. With `--no-wait`, it returns as soon as that is safe. */
async function follow(
  quorate: Quorate,
  begun: SecretStatus,
  flags: ChangeFlags,
  signal: AbortSignal,
): Promise<SecretStatus> {
  const deadline = systemClock.now() + flags.timeout;
  const shown = new Set<string>();
  const firstSeenAt = new Map<string, number>();
  let answeredAt = systemClock.now();
  for (;;) {
    try {
      const answer = await quorate.secret.status({ signal });
      // A server that has only just started may not have heard of this rotation.
      const status = answer.rotatesTo === begun.rotatesTo ? answer : begun;
      if (status.phase !== 'share') await renewOwnCredentials(quorate, flags, signal);
      answeredAt = systemClock.now();
      if (isFinished(status) || (!flags.wait && status.phase !== 'share')) return status;
      for (const { message, hint = '' } of status.waitingFor) {
        const since = firstSeenAt.get(message) ?? answeredAt;
        firstSeenAt.set(message, since);
        if (flags.json || shown.has(message) || answeredAt - since < BRIEF_MS) continue;
        printToStderr(`${status.phase}: ${escapeControls(message)}`, `  ${escapeControls(hint)}`);
        shown.add(message);
      }
      if (systemClock.now() > deadline) {
        const [first] = status.waitingFor;
        const hint = `Only the waiting has ended. "quorate secret status" shows how it goes on. ${first?.hint ?? ''}`;
        throw new QuorateError({
          code: 'timeout',
          message: `the rotation is still in the phase "${status.phase}"${first ? `: ${first.message}` : ''}`,
          hint,
        });
      }
    } catch (error) {
      const isRefusal = hasCode(error, 'credentials-refused') || hasCode(error, 'bus-untrusted');
      const isTransient = isRefusal
        ? systemClock.now() - answeredAt < REFUSED_FOR_MS
        : hasCode(error, 'unreachable') && systemClock.now() < deadline;
      if (!isTransient) throw error;
    }
    await sleep(systemClock, POLL_MS, signal);
    signal.throwIfAborted();
  }
}

function report(status: SecretStatus, flags: ClientFlags, line: string): void {
  printWarnings(status.warnings);
  if (flags.json) printJson({ ...status, done: isFinished(status) });
  else print(line);
}

/** A rotation encrypts a supplied CA and a login anew, but only their owner can replace them. */
async function warnOfKept(quorate: Quorate, signal: AbortSignal): Promise<Reason[]> {
  const views = await quorate.clusters({ signal });
  const warn = (what: string, kept: ClusterView[], hint: string) => {
    const names = kept.map(({ name }) => name);
    return names.length > 0 ? [keptUnderOldSecret(what, names, hint)] : [];
  };
  return [
    ...warn(
      'the key of the supplied CA',
      views.filter(({ ca }) => ca?.supplied),
      'replace the CA: quorate cert rotate-ca CLUSTER --ca-cert FILE --ca-key FILE',
    ),
    ...warn(
      'the login',
      views.filter(({ login }) => login),
      'change the password in etcd, and then: quorate login set CLUSTER',
    ),
  ];
}

async function rotate(flags: ChangeFlags & { force?: boolean }): Promise<void> {
  await checkOwnWritable(flags);
  await withClient(flags, async (quorate, signal) => {
    const kept = await warnOfKept(quorate, signal);
    const begun = await quorate.secret.rotate({
      force: flags.force,
      dryRun: flags.dryRun,
      id: flags.id,
      signal,
    });
    if (flags.dryRun)
      return report(
        begun,
        flags,
        'Hosts and apps would get new credentials, and every cluster new CAs. This was a dry run: nothing was changed.',
      );

    const followed = await follow(quorate, begun, flags, signal);
    const status = { ...followed, changed: begun.changed, warnings: [...followed.warnings, ...kept] };
    if (status.phase === 'cancelled')
      throw new QuorateError({
        code: 'cancelled',
        message: 'the rotation was cancelled',
        hint: 'The server has its old secret.',
      });
    const done = `The server has the new secret ${status.secret}. Save a new backup, since an older one lacks it.`;
    report(
      status,
      flags,
      isFinished(status)
        ? done
        : 'The rotation goes on by itself. To see how far it is: quorate secret status',
    );
  });
}

async function showStatus(flags: ClientFlags): Promise<void> {
  const status = await withClient(flags, (quorate, signal) => quorate.secret.status({ signal }));
  const state = isFinished(status)
    ? 'No rotation is under way.'
    : `Its rotation is in the phase "${status.phase}".`;
  if (!flags.json) printWarnings(status.waitingFor, 'note');
  report(
    isFinished(status)
      ? { ...status, warnings: status.warnings.filter(({ code }) => code !== 'credentials-replaced') }
      : status,
    flags,
    `The server has the secret ${status.secret}. ${state}`,
  );
}

async function cancel(flags: ClientFlags): Promise<void> {
  const status = await withClient(flags, (quorate, signal) => quorate.secret.cancel({ signal }));
  report(status, flags, status.changed ? 'The rotation is called off.' : 'Nothing to change.');
}

async function renew(flags: ClientFlags): Promise<void> {
  const changed = await withClient(flags, (quorate, signal) => renewOwnCredentials(quorate, flags, signal));
  if (flags.json) printJson({ ok: true, changed });
  else print(changed ? 'The credentials file has been replaced.' : 'The credentials file is up to date.');
}

export function secret(program: Command): void {
  const parent = program.command('secret').description("rotate the server's secret");
  changeCommand(parent, 'rotate')
    .description(
      'replace the secret, all credentials and every CA that Quorate has made, with no visit to a host',
    )
    .option('--force', 'wait for no application and no absent host, as after a leak')
    .action(rotate);
  clientCommand(parent, 'status')
    .description('show the id of the secret, and what its rotation waits for')
    .action(showStatus);
  clientCommand(parent, 'cancel')
    .description('call off a rotation whose new secret is not in use yet')
    .action(cancel);
  clientCommand(parent, 'renew')
    .description('replace the credentials file with its successor, if a rotation has made one')
    .action(renew);
}
