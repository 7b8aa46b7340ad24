import * as z from 'zod';
import { type Bus, BusError } from '../../../shared/bus/bus.ts';
import { STREAM } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';

/** JetStream's error codes for a missing consumer and a missing stream. */
const NOT_FOUND_CODES = [10014, 10059];

const Failure = z.object({ error: z.object({ err_code: z.number(), description: z.string() }) });
const NamesPage = z.object({ total: z.number(), consumers: z.array(z.string()).nullable() });

export const isNotFound = (answer: unknown): boolean =>
  NOT_FOUND_CODES.includes(Failure.safeParse(answer).data?.error.err_code ?? 0);

/** Calls JetStream's API for the log's consumers, under their stored names. Each method throws in an outage. */
export class ConsumerApi {
  readonly #bus: Bus;

  constructor(bus: Bus) {
    this.#bus = bus;
  }

  /** Returns JetStream's answer, which may be an error. */
  call(verb: 'CREATE' | 'INFO' | 'DELETE', name: string, body?: object): Promise<unknown> {
    return this.#request(`${verb}.${STREAM}.${name}`, body);
  }

  /** Resolves once the consumer is gone, whoever has deleted it. */
  async delete(name: string): Promise<void> {
    const answer = await this.call('DELETE', name);
    const failure = isNotFound(answer) ? undefined : Failure.safeParse(answer).data;
    if (failure) throw new BusError(`the consumer ${name} cannot be deleted: ${failure.error.description}`);
  }

  async names(): Promise<string[]> {
    const names: string[] = [];
    for (;;) {
      const answer = await this.#request(`NAMES.${STREAM}`, { offset: names.length });
      if (isNotFound(answer)) return names;
      const page = NamesPage.safeParse(answer).data;
      if (!page)
        throw new BusError(`no list of consumers: ${Failure.safeParse(answer).data?.error.description}`);
      names.push(...(page.consumers ?? []));
      if (!page.consumers?.length || names.length >= page.total) return names;
    }
  }

  async #request(call: string, body: object = new Uint8Array()): Promise<unknown> {
    return JSON.parse(await this.#bus.request(`$JS.API.CONSUMER.${call}`, body, TIMING.requestTimeoutMs));
  }
}
