import * as z from 'zod';
import { type Bus, onOutage } from '../../../shared/bus/bus.ts';
import type { Capability } from '../../../shared/contracts/capabilities.ts';
import { type Refusal, Refused, refuse } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { checkAgents } from '../../../shared/domain/engine/capabilities.ts';
import { unknownHosts } from '../../../shared/domain/engine/unknown-names.ts';
import { currentReport } from '../../../shared/domain/model/planner-input.ts';
import { agentUnanswered } from '../../../shared/reasons/host-files.ts';
import { agentSilent } from '../../../shared/reasons/hosts.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import type { StateCache } from '../../../shared/state/state-cache.ts';

export interface HostFilesDeps extends Pick<Runtime, 'clock' | 'random' | 'log'> {
  bus: Bus;
  state: Pick<StateCache, 'input' | 'reach' | 'catchUp'>;
}

export interface AgentCall<Answer> {
  subject: (host: string, boot: string) => string;
  needs: Capability;
  answer: z.ZodType<Answer>;
  timeoutMs: number;
  /** What to do if the request was sent and no answer came. */
  ifUnanswered?: string;
}

/** Asks the agent that holds a host's name, or says why it cannot be asked. */
export async function askAgent<Answer>(
  { bus, state }: HostFilesDeps,
  host: string,
  call: AgentCall<Answer>,
  body: object,
): Promise<Answer | Refusal> {
  const input = state.input();
  if (!input.fleet.hosts.has(host)) return unknownHosts([host], input, '"quorate hosts" lists the hosts.');
  const report = currentReport(host, input);
  if (!report) return refuse(agentSilent(host, ', so its files cannot be reached'));
  // An older agent is not asked, because it would go on to report a request that it does not understand.
  const outdated = checkAgents([call.needs], [report]);
  if (outdated) return refuse(outdated);

  const read = (text: string) => {
    const answer = parseBody(z.union([Refused, call.answer]), text, Infinity);
    if (answer.ok) return answer.value;
    const message = `the answer of the agent on ${host} cannot be read (${answer.error.message})`;
    const hint = 'Check that agent and server are the same version of Quorate.';
    return refuse({ code: 'answer-unreadable', host, message, hint });
  };
  return bus.request(call.subject(host, report.boot), body, call.timeoutMs).then(
    read,
    onOutage(({ message }) => refuse(agentUnanswered(host, message, call.ifUnanswered))),
  );
}
