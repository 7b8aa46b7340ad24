import type * as z from 'zod';
import { type Bus, stopAll } from '../../../shared/bus/bus.ts';
import { errorMessage, refuse } from '../../../shared/contracts/errors.ts';
import { AgentLogRequest } from '../../../shared/contracts/etcd-log.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { AgentDeleteRequest, AgentListRequest } from '../../../shared/contracts/set-aside.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { KeyedMutex } from '../../../shared/runtime/keyed-mutex.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import { agentError } from '../agent-error.ts';
import { readMemberLog } from './member-logs.ts';
import type { AgentOptions } from './options.ts';
import { deleteSetAside, listSetAside } from './set-aside.ts';

/** Answers the controller's requests for etcd's logs and for set-aside data. Returns a function that stops serving. */
export function serveFiles(options: AgentOptions, boot: string, bus: Bus, runtime: Runtime): () => void {
  const { host } = options;
  const deletions = new KeyedMutex();

  function serve<S extends z.ZodType>(
    subject: string,
    schema: S,
    task: string,
    answer: (request: z.output<S>) => Promise<unknown>,
  ): () => void {
    const failed = (error: unknown) =>
      refuse({
        ...agentError(host, `cannot ${task}: ${errorMessage(error)}`),
        hint: 'Check the disks and the permissions under its --dir and --etcd-dir, and ask again.',
      });
    return bus.subscribe(subject, async (message) => {
      const request = parseBody(schema, message.body);
      message.reply(request.ok ? await answer(request.value).catch(failed) : request);
    });
  }

  async function deleteFolder(request: AgentDeleteRequest) {
    const answer = await deletions.run(request.member, () => deleteSetAside(options, request));
    if (answer.ok && answer.changed)
      runtime.log.info({ cluster: request.cluster }, `deleted ${answer.folder?.path}`);
    return answer;
  }

  return stopAll(
    serve(subjects.readLog(host, boot), AgentLogRequest, "read etcd's log", (request) =>
      readMemberLog(options, request, runtime),
    ),
    serve(subjects.listFolders(host, boot), AgentListRequest, 'list set-aside data', (request) =>
      listSetAside(options, request),
    ),
    serve(subjects.deleteFolder(host, boot), AgentDeleteRequest, 'delete set-aside data', deleteFolder),
  );
}
