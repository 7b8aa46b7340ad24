// The unix socket through which an agent asks root to act. A request has a verb and a port, and nothing else.
import { once } from 'node:events';
import { constants } from 'node:fs';
import { type FileHandle, open, rm } from 'node:fs/promises';
import { createServer, type IncomingMessage, request, type Server } from 'node:http';
import { text } from 'node:stream/consumers';
import * as z from 'zod';
import { errnoCode, errorMessage, QuorateError, Reason } from '../../../../shared/contracts/errors.ts';
import { ifExists } from '../../../../shared/runtime/files.ts';
import { importFolder } from './findings.ts';
import { giveSocket, pathOfOpen } from './ownership.ts';
import type { User } from './proc.ts';

const Verb = z.enum(['ping', 'read', 'stop', 'start', 'taken', 'not-taken']);
export type Verb = z.infer<typeof Verb>;
const Answer = z.object({ reason: Reason.optional(), failure: z.string().optional() });

/** These mean that root's command does not run, has yet to give its socket to the agent, or has been killed. */
const ABSENT = ['ENOENT', 'EACCES', 'ECONNREFUSED', 'ECONNRESET', 'EPIPE'];
/** Root answers a ping at once, unless its command has been suspended. */
const PING_TIMEOUT_MS = 5_000;
/** This is longer than all the waits of a stop together. */
const TIMEOUT_MS = 600_000;

/** The path of a socket may have only 107 bytes, so it leads through the open folder. */
const socketPath = (folder: FileHandle): string => `${pathOfOpen(folder)}/hand-over.sock`;

/** Returns false if root's command is not there, or went away before it answered. */
export async function askRoot(dir: string, verb: Verb, port: number): Promise<boolean> {
  const folder = await ifExists(open(importFolder(dir)));
  if (!folder) return false;
  const signal = AbortSignal.timeout(verb === 'ping' ? PING_TIMEOUT_MS : TIMEOUT_MS);
  let body: string;
  try {
    const sent = request({
      socketPath: socketPath(folder),
      method: 'POST',
      path: `/${verb}/${port}`,
      agent: false,
      signal,
    });
    const [response] = (await once(sent.end(), 'response')) as [IncomingMessage];
    body = await text(response);
  } catch (error) {
    if (signal.aborted || ABSENT.includes(errnoCode(error) ?? '')) return false;
    throw error;
  } finally {
    await folder.close();
  }
  const { reason, failure } = Answer.parse(JSON.parse(body));
  if (reason) throw new QuorateError(reason);
  if (failure !== undefined) throw new Error(failure);
  return true;
}

/** The agent's user could have put a link in the folder's place, so root works only in a folder that this user owns. */
async function openAgentsFolder(path: string, agent: User): Promise<FileHandle> {
  const folder = await open(path, constants.O_RDONLY | constants.O_DIRECTORY);
  if ((await folder.stat()).uid === agent.uid) return folder;
  await folder.close();
  throw new Error(`${path} does not belong to the agent's user`);
}

/** Serves the socket, and returns the function that closes it once every request has its answer. */
export async function serveAgent(
  dir: string,
  agent: User,
  handle: (verb: Verb, port: number) => Promise<void>,
): Promise<() => Promise<void>> {
  async function answer(url = ''): Promise<z.input<typeof Answer>> {
    const [, name, port] = /^\/([a-z-]+)\/(\d{1,5})$/.exec(url) ?? [];
    const verb = Verb.safeParse(name).data;
    if (!verb)
      return {
        failure: 'this command does not know that request, and may be of another version than the agent',
      };
    return handle(verb, Number(port)).then(
      () => ({}),
      (error) =>
        error instanceof QuorateError ? { reason: error.toJSON() } : { failure: errorMessage(error) },
    );
  }
  const server: Server = createServer(async ({ url }, response) =>
    response.end(JSON.stringify(await answer(url))),
  );
  const folder = await openAgentsFolder(importFolder(dir), agent);
  await rm(socketPath(folder), { force: true });
  // The socket is created at once, and only the agent's user may connect to it.
  const umask = process.umask(0o177);
  server.listen(socketPath(folder));
  process.umask(umask);
  await once(server, 'listening');
  await giveSocket(socketPath(folder), agent);
  return async () => {
    await once(server.close(), 'close');
    await folder.close();
  };
}
