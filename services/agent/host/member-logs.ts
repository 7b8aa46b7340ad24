import { watch } from 'node:fs';
import { stat } from 'node:fs/promises';
import { errorMessage, type Refusal, refuse } from '../../../shared/contracts/errors.ts';
import type { AgentLogPage, AgentLogRequest } from '../../../shared/contracts/etcd-log.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { noEtcdLog } from '../../../shared/reasons/host-files.ts';
import { ifExists } from '../../../shared/runtime/files.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import { formatCursor, type Page, parseCursor, readAfter, readLast } from '../etcd/log-pages.ts';
import { type AgentOptions, agentPaths } from './options.ts';

type LogOptions = Pick<AgentOptions, 'host' | 'dir' | 'etcdDir'>;

const toAnswer = (member: string, { lines, next, more, gap }: Page): AgentLogPage => ({
  ok: true,
  member,
  lines,
  next: formatCursor(member, next),
  more,
  gap,
});

/** Reads a page. A reader who is at the end of one member's log goes on with that of the host's next member. */
async function readPage(options: LogOptions, request: AgentLogRequest): Promise<AgentLogPage | Refusal> {
  const { cluster, members, after, lines, follow } = request;
  const pathOf = (member: string) => agentPaths(options).log({ cluster, member });
  const withLogs = async (some: string[]) =>
    (await Promise.all(some.map(async (it) => ((await ifExists(stat(pathOf(it)))) ? it : [])))).flat();

  if (after === undefined) {
    const member = (await withLogs(members)).at(-1);
    if (member === undefined) return refuse(noEtcdLog(cluster, options.host));
    return toAnswer(member, await readLast(pathOf(member), lines, follow));
  }
  const { member, ...position } = parseCursor(after);
  // The successor is looked for first. Once it has a log, nothing more is written to the earlier one.
  const [successor] = await withLogs(members.slice(members.indexOf(member) + 1));
  const page = await readAfter(pathOf(member), position, follow && successor === undefined);
  if (successor === undefined) return toAnswer(member, page);
  if (page.lines.length > 0 || page.gap) return toAnswer(member, { ...page, more: true });
  return toAnswer(successor, await readLast(pathOf(successor), 'all', follow));
}

/** Returns a function that stops watching. If the file cannot be watched, new lines are found when the hold ends. */
function watchLog(path: string, onChange: () => void, { log }: Runtime): () => void {
  try {
    const watcher = watch(path, { persistent: false }, onChange).on('error', onChange);
    return () => watcher.close();
  } catch (error) {
    log.debug(`cannot watch ${path}: ${errorMessage(error)}`);
    return () => undefined;
  }
}

/** Answers a request for a member's log. A follower who has had every line is held until etcd writes. */
export async function readMemberLog(
  options: LogOptions,
  request: AgentLogRequest,
  runtime: Runtime,
): Promise<AgentLogPage | Refusal> {
  const { cluster, after, follow } = request;
  if (!follow || after === undefined) return readPage(options, request);
  const written = new Notifier(runtime.clock);
  const untilWritten = written.listen();
  const path = agentPaths(options).log({ cluster, member: parseCursor(after).member });
  const stopWatching = watchLog(path, () => written.notify(), runtime);
  try {
    const page = await readPage(options, request);
    if (!page.ok || page.lines.length > 0 || page.gap) return page;
    await untilWritten(TIMING.logHoldMs, runtime.signal);
    return await readPage(options, request);
  } finally {
    stopWatching();
  }
}
