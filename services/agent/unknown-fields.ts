import { z } from 'zod';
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

/** What is not understood in a message, and what the agent does about that. */
export interface Flaw {
  what: string;
  /** Whether work waits because of it. */
  blocks: boolean;
}

/** As much of an assignment as can be read. */
interface Reading {
  about: Partial<Pick<Assignment, 'cluster' | 'member'>>;
  /** What the agent may act on. */
  assignment?: Assignment;
  flaw?: Flaw;
}

const Addressee = Assignment.pick({ cluster: true, member: true });
const AnyStep = Assignment.extend({ step: z.unknown().optional() });

/**
 * The member is kept as an assignment says even if that has unknown fields, since its etcd must go on being looked
 * after. A step is executed only if all of it is understood, since a field may change what it does.
 */
export function readAssignment(body: string): Reading {
  const json = parseJson(body, Infinity);
  const sent = json.ok ? json.value : undefined;
  const about = Addressee.safeParse(sent).data ?? {};
  const whose = 'cluster' in about ? ` of ${about.cluster}` : '';
  const parsed = json.ok ? parseValue(AnyStep, sent) : json;
  if (!parsed.ok) {
    const what = `cannot read an assignment${whose} (${parsed.error.message}), and leaves the member as it is`;
    return { about, flaw: { what, blocks: true } };
  }
  const { step: sentStep, ...assignment } = parsed.value;
  const step = parseValue(Step.optional(), sentStep, 'step');
  const fault = step.ok ? unknownFields(sentStep, step.value) : step.error.message;
  if (!step.ok || fault) {
    const what = `does not understand the open step${whose} (${fault}), and does not execute it`;
    return { about, assignment, flaw: { what, blocks: true } };
  }
  const ignored = unknownFields(sent, parsed.value);
  const flaw = ignored
    ? { what: `ignores a part of an assignment${whose} (${ignored})`, blocks: false }
    : undefined;
  return { about, assignment: { ...assignment, step: step.value }, flaw };
}

export const flawOfRequest = (verb: string, why: string): Flaw => ({
  what: `does not understand the request ${quote(verb)} (${why})`,
  blocks: false,
});

/** The latest few are reported. They have one cause, which is an agent that is older than its server. */
const KEPT = 8;

/** What an agent has been sent and has not understood. */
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

  /** Replaces what was noted under a topic: a member, or a kind of request. Gives the reason. */
  note(topic: string, { what, blocks }: Flaw, cluster?: string): Reason {
    const host = this.#host;
    const message = `upgrade the agent on ${host}: Quorate ${THIS_AGENT.agentVersion} ${what}`;
    const reason: Reason = { code: 'not-understood', host, message, hint: UPGRADE_HINT };
    // The controller repeats an assignment that blocks for as long as it matters, and any other message only once.
    const until = this.#clock.now() + (blocks ? TIMING.silenceMs : TIMING.notUnderstoodMs);
    this.clear(topic);
    this.#byTopic.set(topic, { entry: { reason, blocks: blocks ? cluster : undefined }, until });
    for (const oldest of [...this.#byTopic.keys()].slice(0, -KEPT)) this.clear(oldest);
    return reason;
  }

  clear(topic: string): void {
    this.#byTopic.delete(topic);
  }
}
