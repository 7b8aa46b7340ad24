// Handles messages from a newer server that this agent understands only in part, or not at all.

import * as z from 'zod';
import { Assignment } from '../../shared/contracts/assignment.ts';
import type { Reason } from '../../shared/contracts/errors.ts';
import { unknownFields } from '../../shared/contracts/later.ts';
import { parseJson, parseValue, quote } from '../../shared/contracts/parse.ts';
import type { NotUnderstood } from '../../shared/contracts/report.ts';
import { Step } from '../../shared/contracts/steps.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { UPGRADE_HINT } from '../../shared/reasons/hosts.ts';
import type { Clock } from '../../shared/runtime/clock.ts';
import { THIS_AGENT } from './version.ts';

/** What the agent does not understand in a message, and what it does about that. */
export interface MessageProblem {
  what: string;
  /** Whether the problem holds up work. */
  blocks: boolean;
}

/** As much of an assignment as can be read. */
interface ParsedAssignment {
  about: Partial<Pick<Assignment, 'cluster' | 'member'>>;
  /** The part that the agent may act on. */
  assignment?: Assignment;
  problem?: MessageProblem;
}

const Addressee = Assignment.pick({ cluster: true, member: true });
const AnyStep = Assignment.extend({ step: z.unknown().optional() });

/**
 * Parses an assignment. Unknown fields outside the step are ignored, because the member's etcd must still be
 * supervised. A step is executed only if all of it is understood, because an unknown field may change what it does.
 */
export function readAssignment(body: string): ParsedAssignment {
  const json = parseJson(body, Infinity);
  const sent = json.ok ? json.value : undefined;
  const about = Addressee.safeParse(sent).data ?? {};
  const whose = 'cluster' in about ? ` of ${about.cluster}` : '';
  const parsed = json.ok ? parseValue(AnyStep, sent) : json;
  if (!parsed.ok) {
    const what = `cannot read an assignment${whose} (${parsed.error.message}), and leaves the member as it is`;
    return { about, problem: { what, blocks: true } };
  }
  const { step: sentStep, ...assignment } = parsed.value;
  const step = parseValue(Step.optional(), sentStep, 'step');
  const fault = step.ok ? unknownFields(sentStep, step.value) : step.error.message;
  if (!step.ok || fault) {
    const what = `does not understand the open step${whose} (${fault}), and does not execute it`;
    return { about, assignment, problem: { what, blocks: true } };
  }
  const ignored = unknownFields(sent, parsed.value);
  const problem = ignored
    ? { what: `ignores a part of an assignment${whose} (${ignored})`, blocks: false }
    : undefined;
  return { about, assignment: { ...assignment, step: step.value }, problem };
}

export const requestProblem = (verb: string, why: string): MessageProblem => ({
  what: `does not understand the request ${quote(verb)} (${why})`,
  blocks: false,
});

/** How many problems are reported. A few are enough, since all mean that the agent is older than its server. */
const MAX_REPORTED = 8;

/** Remembers the messages that the agent has not understood, for its reports. */
export class UnreadableMessages {
  readonly #host: string;
  readonly #clock: Clock;
  readonly #byTopic = new Map<string, { entry: NotUnderstood; until: number }>();

  constructor(host: string, clock: Clock) {
    this.#host = host;
    this.#clock = clock;
  }

  current(): NotUnderstood[] {
    const now = this.#clock.now();
    return [...this.#byTopic.values()].filter(({ until }) => now < until).map(({ entry }) => entry);
  }

  /** Replaces the problem noted under `topic`, which is a member or a kind of request. Returns its reason. */
  note(topic: string, { what, blocks }: MessageProblem, cluster?: string): Reason {
    const host = this.#host;
    const message = `upgrade the agent on ${host}: Quorate ${THIS_AGENT.agentVersion} ${what}`;
    const reason: Reason = { code: 'not-understood', host, message, hint: UPGRADE_HINT };
    // The controller repeats a blocking assignment for as long as it matters, but sends other messages only once.
    const until = this.#clock.now() + (blocks ? TIMING.silenceMs : TIMING.notUnderstoodMs);
    this.clear(topic);
    this.#byTopic.set(topic, { entry: { reason, blocks: blocks ? cluster : undefined }, until });
    for (const oldest of [...this.#byTopic.keys()].slice(0, -MAX_REPORTED)) this.clear(oldest);
    return reason;
  }

  clear(topic: string): void {
    this.#byTopic.delete(topic);
  }
}
