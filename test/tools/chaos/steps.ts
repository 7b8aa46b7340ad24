import { EventEmitter, once } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import { childController } from '../../../shared/runtime/abort.ts';
import { CLUSTER } from './arena.ts';
import type { Run } from './run.ts';

export interface OpenStep {
  text: string;
  /** The hosts of the step's target and of its executor. */
  hosts: string[];
}

/** Follows the cluster's steps in the log. Most last some milliseconds, which a fault at a random time would miss. */
export class Steps {
  open: OpenStep | undefined;
  readonly #openings = new EventEmitter();
  readonly #signal: AbortSignal;

  constructor(run: Run) {
    this.#signal = run.signal;
    this.#follow(run).catch(run.abort);
  }

  async #follow({ arena, signal }: Run) {
    const hostOf = new Map<string, string>();
    for await (const event of arena.site.quorate.events({ cluster: CLUSTER, follow: true, signal })) {
      if (event.type === 'membership.wanted') hostOf.set(event.member, event.host);
      for (const { member, host } of event.type === 'restore.requested' ? event.founders : [])
        hostOf.set(member, host);
      if (event.type === 'step.closed') this.open = undefined;
      if (event.type !== 'step.opened') continue;
      const { action, executor } = event.step;
      this.open = { text: `${action.kind} ${action.host}`, hosts: [action.host, hostOf.get(executor)] };
      this.#openings.emit('step', this.open);
    }
  }

  /** Returns the next step that opens, or undefined if none does in time. */
  async next(patienceMs: number): Promise<OpenStep | undefined> {
    const waiting = childController(this.#signal);
    const { signal } = waiting;
    const opened = once(this.#openings, 'step', { signal }).then(([step]) => step);
    return Promise.race([opened, delay(patienceMs, undefined, { signal })]).finally(() => waiting.abort());
  }
}
