import { type Bus, BusError, type Message } from '../../shared/bus/bus.ts';
import type { CheckpointStore } from '../../shared/bus/checkpoints.ts';
import { Mirror } from '../../shared/bus/mirror.ts';
import { refuse } from '../../shared/contracts/errors.ts';
import { LIMITS } from '../../shared/contracts/limits.ts';
import { Name } from '../../shared/contracts/names.ts';
import { parseBody, parseValue } from '../../shared/contracts/parse.ts';
import { WaitQuery } from '../../shared/contracts/queries.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { digestOf } from '../../shared/domain/decide/index.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import type { Runtime, Service } from '../../shared/runtime/runtime.ts';
import { failure } from './failure.ts';
import { Gate } from './gate.ts';
import { History } from './history.ts';
import { restAfter } from './lists.ts';
import { type Answer, type Lookup, lookupOf } from './lookups.ts';

/** What a projector knows, for others in its process to serve. */
export interface Projection {
  mirror: Mirror;
  history: History;
}

/** Answers queries from its own fold of the log and the agents' reports. It needs nothing that it stores, and any number may run. */
export function startProjector(
  bus: Bus,
  runtime: Runtime,
  checkpoints?: CheckpointStore,
): Service & Projection {
  const { clock, log, signal } = runtime;
  const mirror: Mirror = new Mirror(bus, runtime, {
    checkpoints,
    onEntry: (_, entry) => history.note(entry),
  });
  const history = new History(bus.log, mirror, signal);
  const gate = new Gate(mirror, runtime);
  let held = 0;

  async function view(lookup: Lookup): Promise<Answer & { digest: string }> {
    const { minSeq = 0, unlike, timeoutMs } = lookup.query;
    const deadline = clock.now() + timeoutMs;
    await mirror.reach(minSeq, timeoutMs);
    for (;;) {
      const cluster = lookup.cluster(mirror.fleet);
      const change = mirror.bellOf(cluster).listen();
      const world = mirror.world();
      const answer = await lookup.answer(world, history);
      const digest = digestOf(answer);
      const leftMs = () => Math.max(0, deadline - clock.now());
      if (digest !== unlike || leftMs() === 0 || signal.aborted) return { ...answer, digest };
      if (cluster === undefined)
        await sleep(clock, Math.min(leftMs(), restAfter(clock.now() - world.now)), signal);
      await change(Math.min(leftMs(), TIMING.sweepMs), signal);
    }
  }

  /** To a host, a cluster in which it has no member looks like one that does not exist. */
  async function waitAsHost(host: string, name: string, query: WaitQuery): Promise<Answer> {
    const deadline = clock.now() + query.timeoutMs;
    const belongs = () => {
      const cluster = mirror.fleet.clusters.get(name);
      return cluster?.destroyed === false && cluster.members.some((member) => member.host === host);
    };
    while (await mirror.changed.until(belongs, deadline - clock.now(), signal)) {
      const answer = await gate.wait(name, { ...query, timeoutMs: Math.max(0, deadline - clock.now()) });
      if (belongs()) return answer;
    }
    if (signal.aborted) throw new BusError('the projector is stopping');
    return refuse({
      code: 'timeout',
      message: `${name} does not exist, or has no member on ${host}`,
      hint: 'Only the waiting has ended. A host can wait only on the clusters in which it has a member.',
    });
  }

  async function answer({ subject, body, caller }: Message): Promise<Answer> {
    const [kind = '', ...tokens] = subject.split('.').slice(2);
    if (kind === 'wait') {
      const name = parseValue(Name, tokens.join('.'), 'cluster');
      if (!name.ok) return name;
      const query = parseBody(WaitQuery, body);
      if (!query.ok) return query;
      await mirror.reach(query.value.minSeq ?? 0, query.value.timeoutMs);
      return caller?.role === 'host'
        ? waitAsHost(caller.name, name.value, query.value)
        : gate.wait(name.value, query.value);
    }
    const lookup = lookupOf(kind, tokens.join('.'), body);
    if (!lookup.ok) return lookup;
    const { at, minSeq = 0, timeoutMs } = lookup.value.query;
    if (at === undefined) return view(lookup.value);
    await mirror.reach(minSeq, timeoutMs);
    return history.clusterAt(Name.parse(tokens.join('.')), at);
  }

  async function serve(message: Message): Promise<void> {
    const reply =
      held++ < LIMITS.openQueries
        ? await answer(message).catch((error: unknown) => failure(error, message.subject, log))
        : refuse({
            code: 'busy',
            message: `the projector holds ${LIMITS.openQueries} queries open`,
            hint: 'Ask again shortly.',
          });
    held--;
    message.reply(reply);
  }

  const unsubscribe = bus.subscribe(subjects.queries, serve, 'projectors');
  return {
    mirror,
    history,
    ready: mirror.changed.until(() => mirror.current, Infinity, signal),
    stopped: mirror.run().finally(unsubscribe),
  };
}
