// A new server of a replicated bus fetches the secret from one that runs. The first server is alone, and has no log
// until a second one joins, so a server's token is recorded nowhere: all of it follows from the secret.

import { timingSafeEqual } from 'node:crypto';
import { dirname, join } from 'node:path';
import { formatToken, parseToken } from '../../../shared/bus/join-token.ts';
import type { NatsBus } from '../../../shared/bus/nats/bus.ts';
import {
  errorMessage,
  QuorateError,
  type Refusal,
  refuse,
  UsageError,
} from '../../../shared/contracts/errors.ts';
import { hasExpired } from '../../../shared/contracts/grant-limits.ts';
import { ServerJoined, ServerTicket } from '../../../shared/contracts/join.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { FIRST_OPERATOR, isFullOperator } from '../../../shared/domain/access/grants.ts';
import { readSecret, Secret } from '../../../shared/pki/secret.ts';
import { readSecretText } from '../../../shared/pki/secret-file.ts';
import { joinDuringRotation, serverTokenEnded, tokenOfOtherKind } from '../../../shared/reasons/join.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import { createFile, makeFolder } from '../../../shared/runtime/files.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import { interruption } from '../../../shared/runtime/signals.ts';
import { readCredentials } from '../../../shared/sdk/credentials.ts';
import { CREDENTIALS_FILES } from '../../../shared/sdk/locate-bus.ts';
import { redeemToken } from '../../../shared/sdk/redeem-token.ts';
import { printToStderr } from '../../../shared/terminal/print.ts';
import { readGrants, sortGrants, writeGrants } from '../folder.ts';
import { QUEUE } from '../requests.ts';
import type { SecretStore } from '../secret/store.ts';
import { newServerLogin } from './accounts.ts';
import { readNodeFolder } from './node-folder.ts';

const prove = (secret: Secret, expiresAt: string): string =>
  secret.derive('server token', expiresAt).toString('hex');

function isTicketOf(secret: Secret, { expiresAt, proof }: ServerTicket): boolean {
  const [expected, given] = [Buffer.from(prove(secret, expiresAt)), Buffer.from(proof)];
  return expected.length === given.length && timingSafeEqual(expected, given);
}

/** Makes a token from the folder of a server. It only reads, so any user who may read the folder can run it. */
export async function makeServerToken(
  dir: string,
  ttlMs: number,
  secretFile?: string,
): Promise<{ token: string; expiresAt: string }> {
  const text = (await readNodeFolder(dir)) && (await readSecretText(dir, secretFile));
  if (!text)
    throw new UsageError(
      `${dir} is not the folder of a server with a NATS node of its own`,
      'See "Three servers" in docs/deployment.md.',
    );
  const secret = new Secret(text);
  if (secret.retiring) throw new QuorateError(joinDuringRotation);
  const { urls, ca } = await readCredentials(join(dir, CREDENTIALS_FILES.server));
  const expiresAt = new Date(Date.now() + ttlMs).toISOString();
  const login = { v: 1, urls, ca, ...newServerLogin(secret) } as const;
  return { token: formatToken({ login, ticket: { expiresAt, proof: prove(secret, expiresAt) } }), expiresAt };
}

/** Answers new servers until the signal aborts. It needs no log. */
export async function serveNewServers(
  bus: NatsBus,
  dir: string,
  store: SecretStore,
  runtime: Runtime,
): Promise<void> {
  const { clock, log, signal } = runtime;

  async function answer(body: string): Promise<ServerJoined | Refusal> {
    const ticket = parseBody(ServerTicket, body);
    if (!ticket.ok) return ticket;
    const { secret } = store;
    if (secret.retiring) return refuse(joinDuringRotation);
    if (!isTicketOf(secret, ticket.value)) return refuse(serverTokenEnded(undefined));
    if (hasExpired(ticket.value, clock.wall().getTime()))
      return refuse(serverTokenEnded(ticket.value.expiresAt));
    // With these the new server makes no first operator of its own. It reads all other grants from the log.
    const operators = sortGrants(await readGrants(dir)).filter(
      (it) => isFullOperator(it) || it.name === FIRST_OPERATOR,
    );
    log.warn(`gave the secret to a new server, whose token ends at ${ticket.value.expiresAt}`);
    return { ok: true, secret: secret.reveal(), operators };
  }

  const toRefusal = (error: unknown) =>
    refuse({
      code: 'failed',
      message: errorMessage(error),
      hint: 'Mend that on the running server, and try again.',
    });
  const unsubscribe = bus.subscribeInternal(
    subjects.amongServers('join'),
    async ({ body, reply }) => reply(await answer(body).catch(toRefusal)),
    QUEUE,
  );
  await sleep(clock, Infinity, signal);
  unsubscribe();
}

/** Stores the secret in a new server's folder, unless it is there. Returns the bus's URLs, unless the token is outdated. */
export async function fetchSecret(
  text: string,
  dir: string,
  secretFile = join(dir, 'secret'),
): Promise<string[] | undefined> {
  const token = parseToken(text);
  const { ticket, login } = token;
  if (!ticket) throw new QuorateError(tokenOfOtherKind('server'));
  const own = await readSecret(secretFile);
  // A script that is run again may still have its token from before a rotation of the secret.
  const hasRotated = own && own.ancestors.length > 0 && (await readNodeFolder(dir));
  if (hasRotated) return undefined;
  if (own && !isTicketOf(own, ticket)) {
    throw new QuorateError({
      code: 'wrong-secret',
      message: `${secretFile} is not the secret that this token comes from`,
      hint: 'If the server there has no data that you need, empty its folder and try again. Nothing was changed.',
    });
  }
  if (own) return login.urls;
  const { secret, operators } = await redeemToken({
    token,
    subject: subjects.amongServers('join'),
    body: ticket,
    answer: ServerJoined,
    whyRefused: () => serverTokenEnded(undefined),
    signal: interruption(),
    onWait: (why) => printToStderr(`Waiting for a running server: ${why}`),
  });
  await Promise.all([dir, dirname(secretFile)].map(makeFolder));
  // The secret comes last, since a folder that has it is taken to have joined.
  if ((await readGrants(dir)).size === 0) await writeGrants(dir, operators, new Secret(secret), login);
  await createFile(secretFile, `${secret}\n`);
  return login.urls;
}
