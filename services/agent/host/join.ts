// A host that joins with a token keeps its credentials, and the token's presets, in its own folder.

import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { hostname } from 'node:os';
import type { Logger } from 'pino';
import * as z from 'zod';
import { parseToken } from '../../../shared/bus/join-token.ts';
import { QuorateError, UsageError } from '../../../shared/contracts/errors.ts';
import { hasExpired, parseStatedLimits } from '../../../shared/contracts/grant-limits.ts';
import { HostPresets, Joined, type TokenContent } from '../../../shared/contracts/join.ts';
import { Name } from '../../../shared/contracts/names.ts';
import { quote } from '../../../shared/contracts/parse.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { tokenEnded, tokenExpired, tokenOfOtherKind } from '../../../shared/reasons/join.ts';
import { makeFolder, readJson, writeJson } from '../../../shared/runtime/files.ts';
import { redeemToken } from '../../../shared/sdk/redeem-token.ts';
import { readIdentity } from './agent-folder.ts';
import { type AgentOptions, agentPaths } from './options.ts';

/** The key is stored before it is sent, so that the host can ask again if the answer is lost. */
const JoinRecord = z.object({ v: z.literal(1), key: z.string(), ...HostPresets.shape });

export async function readPresets(dir: string): Promise<HostPresets> {
  const path = agentPaths({ dir, etcdDir: dir }).joinRecord;
  // A folder that cannot be opened at all is reported later, with its cause.
  return (existsSync(path) && (await readJson(path, JoinRecord))) || {};
}

/** Returns the name that the folder's agent has had so far, or else the first part of the machine's name. */
export async function defaultHostName(dir: string): Promise<string> {
  const [machine = ''] = hostname().split('.');
  const name = (await readIdentity(dir))?.host ?? Name.safeParse(machine).data;
  // Every machine of an image without a name of its own would ask for this one.
  if (name && name !== 'localhost') return name;
  throw new UsageError(`this machine's name, ${quote(machine)}, will not do for a host`, 'Pass --host.');
}

function explainRefusal({ login: { name = '', password = '' } }: TokenContent) {
  const { expiresAt } = parseStatedLimits(password) ?? {};
  return expiresAt && hasExpired({ expiresAt }, Date.now())
    ? tokenExpired(name, expiresAt)
    : tokenEnded(name);
}

/** Trades a token for the host's credentials, and stores them. */
export async function joinWithToken(
  { text, nats }: { text: string; nats: string | undefined },
  options: AgentOptions,
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  const token = parseToken(text);
  if (token.ticket) throw new QuorateError(tokenOfOtherKind('host'));
  const { joinRecord, joinedCredentials } = agentPaths(options);
  await makeFolder(options.dir);
  const key = (await readJson(joinRecord, JoinRecord))?.key ?? randomBytes(32).toString('hex');
  await writeJson(joinRecord, { v: 1, key });
  const { credentials, zone, spareFor, warnings } = await redeemToken({
    token,
    nats,
    subject: subjects.access(options.host, 'join'),
    body: { key },
    answer: Joined,
    whyRefused: () => explainRefusal(token),
    signal,
    onWait: (why) => log.warn(`cannot join yet: ${why}; trying on`),
  });
  await writeJson(joinRecord, { v: 1, key, zone, spareFor });
  await writeJson(joinedCredentials, credentials);
  for (const { code, message, hint } of warnings) log.warn({ code, hint }, message);
  log.info(`joined as ${options.host}, and stored its credentials in ${joinedCredentials}`);
}
