import type { Message } from '../../../shared/bus/bus.ts';
import { type Refusal, refuse } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import {
  type AgentDeleteRequest,
  type AgentListRequest,
  SetAsideDeleted,
  SetAsideDeleteRequest,
  SetAsideListRequest,
  SetAsidePage,
} from '../../../shared/contracts/set-aside.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { authorize } from '../../../shared/domain/access/authorize.ts';
import { isInScope } from '../../../shared/domain/access/scope.ts';
import { checkHalt, checkLogBehind } from '../../../shared/domain/health/halt.ts';
import { allMembers } from '../../../shared/domain/model/state.ts';
import { memberHasNotLeft } from '../../../shared/reasons/host-files.ts';
import { recordAccess } from '../record-access.ts';
import { retryOnConflict } from '../settle.ts';
import { type AgentCall, askAgent, type HostFilesDeps } from './ask-agent.ts';

type Request = Pick<Message, 'body' | 'caller'>;

const common = { needs: 'manage-set-aside', timeoutMs: TIMING.setAsideMs } as const;
const LIST: AgentCall<SetAsidePage> = { ...common, subject: subjects.listFolders, answer: SetAsidePage };
const CHECK: AgentCall<SetAsideDeleted> = {
  ...common,
  subject: subjects.deleteFolder,
  answer: SetAsideDeleted,
};
const DELETE = {
  ...CHECK,
  ifUnanswered: 'It may delete the folder all the same: see "quorate set-aside list".',
};

export async function answerList(
  deps: HostFilesDeps,
  host: string,
  { body, caller }: Request,
): Promise<SetAsidePage | Refusal> {
  const request = parseBody(SetAsideListRequest, body);
  if (!request.ok) return request;
  const { cluster } = request.value;
  const forbidden = cluster && authorize(caller, { kind: 'set-aside', cluster });
  if (forbidden) return refuse(forbidden);
  await deps.state.reach(0);
  // The agent applies the scope, so that `next` names no other cluster. The server does not rely on that for the data.
  const asked: AgentListRequest = { ...request.value, scope: caller?.clusters };
  const page = await askAgent(deps, host, LIST, asked);
  return page.ok ? { ...page, data: page.data.filter((it) => isInScope(caller, it.cluster)) } : page;
}

/** Has the agent check the deletion, records it, and only then has the agent carry it out. */
export async function answerDelete(
  deps: HostFilesDeps,
  { cluster: name, host }: { cluster: string; host: string },
  { body, caller }: Request,
): Promise<SetAsideDeleted | Refusal> {
  const { state } = deps;
  const request = parseBody(SetAsideDeleteRequest, body);
  if (!request.ok) return request;
  const { member, dryRun, by = 'anonymous' } = request.value;
  await state.catchUp();
  const input = state.input();
  const cluster = input.fleet.clusters.get(name);
  const halt = (cluster && checkHalt(cluster, input)) ?? checkLogBehind(name, [host], input);
  if (halt) return refuse(halt);
  if (cluster && allMembers(cluster).some(({ incarnation }) => incarnation === member))
    return refuse(memberHasNotLeft(name, host));

  const asked: AgentDeleteRequest = { cluster: name, member, dryRun: true };
  const checked = await askAgent(deps, host, CHECK, asked);
  if (!checked.ok || !checked.folder || dryRun) return checked;
  const event = { type: 'set-aside.deletion-ordered', host, member, bytes: checked.folder.bytes } as const;
  await retryOnConflict(async () => {
    await deps.state.catchUp();
    return recordAccess(deps, name, event, caller?.name ?? by);
  });
  return askAgent(deps, host, DELETE, { ...asked, dryRun: false });
}
