import type { Command } from 'commander';
import { QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import { Name } from '../../../shared/contracts/names.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import type { Exposure } from '../../../shared/contracts/views.ts';
import { sleep, systemClock } from '../../../shared/runtime/clock.ts';
import type { Quorate } from '../../../shared/sdk/client.ts';
import { print, printJson, printWarnings } from '../../../shared/terminal/print.ts';
import { type ClientFlags, clientCommand, parsedBy } from '../flags.ts';
import { withClient } from '../session.ts';

const POLL_MS = 100;
/** The members' restarts usually take seconds. If they take longer, they go on without this command. */
const RESTARTS_MS = 60_000;

const hostInUse = (host: string, cluster: string): Reason => ({
  code: 'host-in-use',
  host,
  message: `${host} still has a member of ${cluster}; its agent will show as silent`,
  hint: `To take it out: quorate replace ${cluster} ${host} NEW`,
});

async function untilRevoked(quorate: Quorate, name: string, signal: AbortSignal): Promise<Exposure[]> {
  const deadline = systemClock.now() + TIMING.commandPatienceMs;
  for (;;) {
    const own = (await quorate.access.exposures({ signal })).filter((it) => it.name === name);
    if (!own.some(({ code }) => code === 'revocation-owed') || systemClock.now() > deadline) return own;
    await sleep(systemClock, POLL_MS, signal);
  }
}

/** Waits for the members to refuse the revoked certificates. Returns what is known to be in the way of that. */
async function untilRefused(quorate: Quorate, signal: AbortSignal): Promise<Reason[]> {
  const deadline = systemClock.now() + RESTARTS_MS;
  for (;;) {
    const views = await quorate.clusters({ signal });
    const open = views.flatMap(({ operations, paused }) =>
      operations
        .filter(({ kind, reason }) => kind === 'cert-revoke' && reason?.code === 'access-revoked')
        .map((it) => ({ ...it, paused })),
    );
    if (open.every(({ state, paused }) => state === 'blocked' || paused) || systemClock.now() > deadline) {
      const deferred = views.flatMap(({ warnings }) =>
        warnings.filter(({ code }) => code === 'restart-pending'),
      );
      return [...open.flatMap(({ waitingFor }) => waitingFor), ...deferred];
    }
    await sleep(systemClock, POLL_MS * Math.max(1, views.length / 20), signal);
  }
}

/** The access has ended by this point, so a query that fails becomes a warning. */
async function findLeftBehind(quorate: Quorate, name: string, signal: AbortSignal): Promise<Reason[]> {
  try {
    const exposures = await untilRevoked(quorate, name, signal);
    return [...exposures.map(({ name: _, ...reason }) => reason), ...(await untilRefused(quorate, signal))];
  } catch (error) {
    if (!(error instanceof QuorateError) || signal.aborted) throw error;
    return [
      {
        code: error.code,
        message: `what ${name} leaves behind is not known: ${error.message}`,
        hint: 'Later, see: quorate doctor',
      },
    ];
  }
}

export const revoke = (parent: Command) =>
  clientCommand(parent, 'revoke')
    .description(
      'end the access of a host, a person, an app or a token, revoke its own certificates, and say what is left to rotate',
    )
    .argument('<name>', 'as "access list" shows it', parsedBy(Name))
    .action((name: string, flags: ClientFlags) =>
      withClient(flags, async (quorate, signal) => {
        const { changed, grant, cutsCaller, warnings } = await quorate.access.revoke(name, { signal });
        const leftBehind = cutsCaller ? [] : await findLeftBehind(quorate, name, signal);
        const hosts = grant.role === 'host' ? await quorate.hosts({ signal }).catch(() => []) : [];
        const inUse = (hosts.find((host) => host.name === name)?.clusters ?? []).map((it) =>
          hostInUse(name, it),
        );
        const granted = leftBehind.filter(({ code }) => code === 'granted-by-revoked');
        printWarnings([...warnings, ...leftBehind]);
        if (flags.json)
          printJson({ ok: true, changed, grant, warnings: [...warnings, ...inUse, ...granted], leftBehind });
        else
          print(
            `The ${grant.role} ${name} ${changed ? 'is revoked' : 'was revoked already'}.`,
            ...(grant.role === 'token'
              ? ['Hosts that joined with it keep their access: see "quorate access list".']
              : []),
          );
      }),
    );
