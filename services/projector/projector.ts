import { callerLabel } from '../../shared/bus/allowance.ts';
import { type Bus, BusError, type Message } from '../../shared/bus/bus.ts';
import { refuse } from '../../shared/contracts/errors.ts';
import { Name } from '../../shared/contracts/names.ts';
import { parseBody, parseValue } from '../../shared/contracts/parse.ts';
import { type Answer, WaitQuery } from '../../shared/contracts/queries.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { authorize } from '../../shared/domain/access/authorize.ts';
import { redact } from '../../shared/domain/access/redact.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import { computeDigest } from '../../shared/runtime/digest.ts';
import type { Runtime, Service } from '../../shared/runtime/runtime.ts';
import type { CheckpointStore } from '../../shared/state/checkpoints.ts';
import { StateCache } from '../../shared/state/state-cache.ts';
import { EventQueries } from './event-queries.ts';
import { toRefusal } from './failure.ts';
import { Gate } from './gate.ts';
import { History } from './history/history.ts';
import { pauseAfter } from './lists.ts';
import { type Lookup, parseLookup } from './lookups.ts';
import { OpenQueries, type OpenQuery } from './open-queries.ts';

/** The projector's state and history, which the HTTP server in the same process also serves. */
export interface Projection {
  state: StateCache;
  history: History;
}

/**
 * Answers queries from its own fold of the log and the agents' reports. Any number of projectors may run, and none
 * depends on anything that it stores.
 */
export function startProjector(
  bus: Bus,
  runtime: Runtime,
  checkpoints?: CheckpointStore,
): Service & Projection {
  const { clock, log, signal } = runtime;
  const state: StateCache = new StateCache(bus, runtime, {
    checkpoints,
    onEntry: (_, entry) => history.note(entry),
  });
  const history = new History(bus.log, state, signal);
  const gate = new Gate(state, runtime);
  const events = new EventQueries(state, history, clock);
  const queries = new OpenQueries(bus, runtime);

  /** Works like `state.changed.until`, but within the caller's time share, because a large fleet changes constantly. */
  async function until(holds: () => boolean, ms: number, open: OpenQuery): Promise<boolean> {
    const deadline = clock.now() + ms;
    while (!holds()) {
      if (clock.now() >= deadline || open.signal.aborted) return false;
      await state.changed.listen()(deadline - clock.now(), open.signal);
      await open.yieldToOthers();
    }
    return true;
  }

  async function reach(seq: number, ms: number, open: OpenQuery): Promise<void> {
    if (!(await until(() => state.hasReached(seq), ms, open))) await state.reach(seq, 0);
  }

  async function view(lookup: Lookup, open: OpenQuery): Promise<Answer & { digest: string }> {
    const { minSeq = 0, unlike, timeoutMs } = lookup.query;
    const { signal } = open;
    const deadline = clock.now() + timeoutMs;
    await reach(minSeq, timeoutMs, open);
    for (;;) {
      await open.yieldToOthers();
      const cluster = lookup.cluster(state.fleet);
      const change = state.clusterNotifier(cluster).listen();
      const input = state.input();
      const answer = await lookup.answer(input, history, open.caller);
      const digest = computeDigest(answer);
      const leftMs = () => Math.max(0, deadline - clock.now());
      if (digest !== unlike || leftMs() === 0 || signal.aborted) return { ...answer, digest };
      if (cluster === undefined)
        await sleep(clock, Math.min(leftMs(), pauseAfter(clock.now() - input.now)), signal);
      await change(Math.min(leftMs(), TIMING.sweepMs), signal);
    }
  }

  /** To a host, a cluster in which it has no member looks like one that does not exist. */
  async function waitAsHost(host: string, name: string, query: WaitQuery, open: OpenQuery): Promise<Answer> {
    const deadline = clock.now() + query.timeoutMs;
    const belongs = () => {
      const cluster = state.fleet.clusters.get(name);
      return cluster?.destroyed === false && cluster.members.some((member) => member.host === host);
    };
    while (await until(belongs, deadline - clock.now(), open)) {
      const answer = await gate.wait(
        name,
        { ...query, timeoutMs: Math.max(0, deadline - clock.now()) },
        open,
      );
      if (belongs()) return answer;
    }
    if (open.signal.aborted) throw new BusError('the projector is stopping');
    return refuse({
      code: 'timeout',
      message: `${name} does not exist, or has no member on ${host}`,
      hint: 'Only the waiting has ended. A host can wait only on the clusters in which it has a member.',
    });
  }

  async function wait(token: string, body: string, open: OpenQuery): Promise<Answer> {
    const name = parseValue(Name, token, 'cluster');
    if (!name.ok) return name;
    const query = parseBody(WaitQuery, body);
    if (!query.ok) return query;
    const refusal = open.hold();
    if (refusal) return refusal;
    await reach(query.value.minSeq ?? 0, query.value.timeoutMs, open);
    return open.caller?.role === 'host'
      ? waitAsHost(open.caller.name, name.value, query.value, open)
      : redact(open.caller, await gate.wait(name.value, query.value, open));
  }

  async function answer(subject: string, body: string, open: OpenQuery): Promise<Answer> {
    await open.yieldToOthers();
    const [kind = '', ...tokens] = subject.split('.').slice(2);
    if (kind === 'wait') return wait(tokens.join('.'), body, open);
    if (kind === 'events') return events.answer(tokens.length > 0 ? tokens.join('.') : undefined, body, open);
    const lookup = parseLookup(kind, tokens.join('.'), body);
    if (!lookup.ok) return lookup;
    const { at, unlike, minSeq = 0, timeoutMs } = lookup.value.query;
    const refusal = (unlike !== undefined || !state.hasReached(minSeq)) && open.hold();
    if (refusal) return refusal;
    if (at === undefined) return view(lookup.value, open);
    const objection = authorize(open.caller, { kind: 'past-view' });
    if (objection) return refuse(objection);
    await reach(minSeq, timeoutMs, open);
    return redact(
      open.caller,
      await history.clusterAt(Name.parse(tokens.join('.')), at, callerLabel(open.caller)),
    );
  }

  function serve(message: Message): void {
    const { subject, body, reply } = message;
    const work = (open: OpenQuery) =>
      answer(subject, body, open).catch((error: unknown) => toRefusal(error, subject, log));
    // Even a caller that has gone is answered, because the bus keeps the reply route until then.
    void queries.run(message, body.length, work).then(reply);
  }

  const unsubscribe = bus.subscribe(subjects.queries, serve, 'projectors');
  return {
    state,
    history,
    ready: state.changed.until(() => state.current, Infinity, signal),
    stopped: state
      .run()
      .finally(unsubscribe)
      .finally(() => queries.close()),
  };
}
