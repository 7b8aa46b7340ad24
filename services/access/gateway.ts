import { z } from 'zod';
import { BusError } from '../../shared/bus/bus.ts';
import type { CallerMessage, NatsBus } from '../../shared/bus/nats-bus.ts';
import { FORBIDDEN_STATUS, NO_SUCH_MESSAGE } from '../../shared/bus/nats-errors.ts';
import { messageOf, type Reason, refuse } from '../../shared/contracts/errors.ts';
import { LIMITS } from '../../shared/contracts/limits.ts';
import { readEntry } from '../../shared/contracts/log.ts';
import { STREAM, subjects } from '../../shared/contracts/subjects.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { forbidden, isMemberSubjectOf } from '../../shared/domain/access/permit.ts';
import { RateLimiter } from '../../shared/runtime/rate.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import { vetted } from './jetstream-calls.ts';

const QUEUE = 'gateways';

const Stored = z.object({ message: z.object({ subject: z.string() }) });
const NOT_FOUND = {
  type: 'io.nats.jetstream.api.v1.stream_msg_get_response',
  error: { code: 404, err_code: NO_SUCH_MESSAGE, description: 'no message found' },
};

const jetStreamError = (code: number, description: string) => ({ error: { code, description } });
const refusal = ({ code, message }: Reason) =>
  jetStreamError(code === 'forbidden' ? FORBIDDEN_STATUS : 400, message);

const tooFast = (host: string) => `${host} sends more than ${LIMITS.eventRate.perSecond} events a second`;

/**
 * Stands in for JetStream, and for agents, towards those who have an account of their own. Imported whole, JetStream
 * would publish inside the control plane's account wherever a push consumer told it to. Returns what stops it.
 */
export function openGateway(bus: NatsBus, { log, clock }: Runtime): () => void {
  const rate = new RateLimiter(LIMITS.eventRate, clock, (host) => log.warn({ host }, tooFast(host)));

  async function call({ caller, subject, body }: CallerMessage): Promise<unknown> {
    const name = subject.slice(subjects.jetStream('').length);
    const request = vetted(caller, name, body);
    if (!request.ok) return refusal(request.error);
    const answer = JSON.parse(await bus.request(`$JS.API.${name}`, request.value, TIMING.requestTimeoutMs));
    const stored = Stored.safeParse(answer).data?.message;
    // To a host, the log holds its own members' events and nothing else.
    return caller.role === 'host' && stored && !isMemberSubjectOf(caller.name, stored.subject)
      ? NOT_FOUND
      : answer;
  }

  async function append({ caller, subject, body }: CallerMessage): Promise<unknown> {
    // An agent keeps the event in its outbox, and sends it again.
    if (!rate.admits(caller.name)) return jetStreamError(429, tooFast(caller.name));
    const reading = readEntry({ seq: 0, subject, body });
    if (reading.kind === 'member')
      return { stream: STREAM, seq: await bus.log.appendOnce(subject, JSON.parse(body)) };
    const why = reading.kind === 'junk' ? reading.why : 'it is from a newer version';
    const reason = forbidden(caller, `append what this server cannot read as its member's event (${why})`);
    log.warn({ host: caller.name }, reason.message);
    return refusal(reason);
  }

  async function checkUp({ subject, body }: CallerMessage): Promise<unknown> {
    try {
      return JSON.parse(await bus.request(subject, JSON.parse(body), TIMING.checkUpMs));
    } catch (error) {
      return refuse({ code: 'check-up-unanswered', message: messageOf(error), hint: '' });
    }
  }

  const serve = (subject: string, answer: (message: CallerMessage) => Promise<unknown>) =>
    bus.serveCallers(
      subject,
      async (message) =>
        message.reply(
          await answer(message).catch((error) => {
            if (!(error instanceof BusError)) log.error({ err: error }, 'the gateway met a bug');
            return jetStreamError(503, messageOf(error));
          }),
        ),
      QUEUE,
    );
  const subscriptions = [
    serve(subjects.jetStream('>'), call),
    serve(subjects.events, append),
    serve(subjects.checkUp('*'), checkUp),
  ];
  return () => {
    for (const unsubscribe of subscriptions) unsubscribe();
  };
}
