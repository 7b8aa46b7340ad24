import type { Message } from '../../../shared/bus/bus.ts';
import { type Refusal, refuse } from '../../../shared/contracts/errors.ts';
import {
  AgentLogPage,
  type AgentLogRequest,
  type LogPage,
  LogRequest,
} from '../../../shared/contracts/etcd-log.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { unknownCluster } from '../../../shared/domain/engine/unknown-names.ts';
import { allMembers } from '../../../shared/domain/model/state.ts';
import { neverAMember } from '../../../shared/reasons/host-files.ts';
import { type AgentCall, askAgent, type HostFilesDeps } from './ask-agent.ts';

const READ_LOG: AgentCall<AgentLogPage> = {
  subject: subjects.readLog,
  needs: 'read-log',
  answer: AgentLogPage,
  timeoutMs: TIMING.logPageMs,
};

/** Answers with a page of etcd's log. The event log says which members the host has had, and in which order. */
export async function answerLogs(
  deps: HostFilesDeps,
  { cluster: name, host }: { cluster: string; host: string },
  { body }: Pick<Message, 'body'>,
): Promise<LogPage | Refusal> {
  const request = parseBody(LogRequest, body);
  if (!request.ok) return request;
  const { member, after, lines, follow } = request.value;
  await deps.state.reach(0);
  const input = deps.state.input();
  const cluster = input.fleet.clusters.get(name);
  if (!cluster && member === undefined) return unknownCluster(name, input);

  const isAskedFor = (it: { host: string; incarnation: string }) =>
    it.host === host && (member === undefined || it.incarnation === member);
  const departed = cluster?.departed.filter(isAskedFor) ?? [];
  const present = cluster ? allMembers(cluster).filter(isAskedFor) : [];
  const members = member ? [member] : [...departed, ...present].map(({ incarnation }) => incarnation);
  if (members.length === 0 && after === undefined && input.fleet.hosts.has(host))
    return refuse(neverAMember(name, host));
  // This is read before the page, so a member that has left has written its last line by then.
  const left = present.length === 0 && departed.every(({ retired }) => retired);
  const asked: AgentLogRequest = { cluster: name, members, after, lines, follow: follow && !left };
  const page = await askAgent(deps, host, READ_LOG, asked);
  if (page.ok) return { ...page, left };
  return page.error.code === 'no-etcd-log' ? { ...page, details: { left } } : page;
}
