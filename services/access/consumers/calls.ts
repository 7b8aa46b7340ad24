import * as z from 'zod';
import { callerLabel } from '../../../shared/bus/allowance.ts';
import type { CallerMessage } from '../../../shared/bus/nats/bus.ts';
import type { Caller } from '../../../shared/contracts/access.ts';
import { refuse } from '../../../shared/contracts/errors.ts';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { parseBody, quote } from '../../../shared/contracts/parse.ts';
import { KeyedMutex } from '../../../shared/runtime/keyed-mutex.ts';
import { mapAll } from '../../../shared/runtime/map-in-order.ts';
import type { Random } from '../../../shared/runtime/random.ts';
import type { ConsumerApi } from './api.ts';
import { buildCreateRequest, ConsumerInfo, showConsumer } from './config.ts';
import type { EphemeralConsumers } from './ephemeral.ts';
import { ownerOf, shownName, storedName } from './names.ts';

const INFOS_AT_ONCE = 8;

const ListRequest = z.object({ offset: z.int().nonnegative().default(0) });

const tooManyDurables = (caller: Caller) =>
  refuse({
    code: 'busy',
    message: `${callerLabel(caller)} is at its limit of ${LIMITS.durableConsumers} durable consumers`,
    hint: 'Delete one that is no longer in use.',
  });

const otherKind = (stored: string) =>
  refuse({
    code: 'invalid-request',
    message: `the consumer ${quote(shownName(stored))} exists, and cannot change between durable and ephemeral`,
    hint: 'Delete it first, or choose another name.',
  });

/** Answers callers' requests to create, look up, list and delete their own consumers. */
export class ConsumerCalls {
  readonly #api: ConsumerApi;
  readonly #ephemerals: EphemeralConsumers;
  readonly #random: Random;
  /** A caller's creations and listings run one at a time, so that its durable consumers are counted rightly. */
  readonly #mutex = new KeyedMutex();

  constructor(api: ConsumerApi, ephemerals: EphemeralConsumers, random: Random) {
    this.#api = api;
    this.#ephemerals = ephemerals;
    this.#random = random;
  }

  /** `call` is what follows `$JS.API.CONSUMER.` in a subject that the caller may use. */
  async answer(message: CallerMessage, call: string): Promise<unknown> {
    const owner = message.caller.name;
    const [verb, , name] = call.replace(/^DURABLE\./, '').split('.');
    if (verb === 'CREATE') return showConsumer(owner, await this.#create(message, name));
    if (name === undefined) return this.#mutex.run(owner, () => this.#list(message, verb === 'NAMES'));
    const stored = storedName(owner, name);
    if (verb === 'INFO') return showConsumer(owner, await this.#api.call(verb, stored));
    const answer = await this.#api.call('DELETE', stored);
    if (z.object({ success: z.literal(true) }).safeParse(answer).success) this.#ephemerals.forget(stored);
    return answer;
  }

  async #create(message: CallerMessage, name: string | undefined): Promise<unknown> {
    const { caller, body } = message;
    const request = buildCreateRequest(caller, body, name, this.#random.id());
    if (!request.ok) return request;
    const { config } = request.value;
    const send = () => this.#api.call('CREATE', config.name, request.value);
    return this.#mutex.run(caller.name, async () => {
      // nats-server 2.9 lets an update make an ephemeral consumer durable, or the reverse, which evades their limits.
      const [existing] = await this.#describe([config.name]);
      if (existing && existing.config.durable_name !== config.durable_name) return otherKind(config.name);
      if (!config.durable_name) return this.#ephemerals.create(message, send);
      return existing || (await this.#hasRoomForDurable(caller)) ? send() : tooManyDurables(caller);
    });
  }

  /** Durable consumers outlive this server, so JetStream is asked how many the caller has. */
  async #hasRoomForDurable(caller: Caller): Promise<boolean> {
    const own = await this.#ownNames(caller.name);
    if (own.length < LIMITS.durableConsumers) return true;
    return (
      (await this.#describe(own)).filter(({ config }) => config.durable_name).length < LIMITS.durableConsumers
    );
  }

  async #list({ caller, body }: CallerMessage, onlyNames: boolean): Promise<unknown> {
    const request = parseBody(ListRequest, body);
    if (!request.ok) return request;
    const { offset } = request.value;
    const own = await this.#ownNames(caller.name);
    const all = onlyNames
      ? own.map(shownName)
      : (await this.#describe(own)).map((info) => showConsumer(caller.name, info));
    return {
      type: `io.nats.jetstream.api.v1.consumer_${onlyNames ? 'names' : 'list'}_response`,
      total: all.length,
      offset,
      limit: all.length,
      consumers: all.slice(offset),
    };
  }

  async #ownNames(owner: string): Promise<string[]> {
    return (await this.#api.names()).filter((name) => ownerOf(name) === owner);
  }

  /** Leaves out a consumer that has been deleted meanwhile. */
  async #describe(names: string[]) {
    const answers = await mapAll(names, INFOS_AT_ONCE, (name) => this.#api.call('INFO', name));
    return answers.flatMap((answer) => ConsumerInfo.safeParse(answer).data ?? []);
  }
}
