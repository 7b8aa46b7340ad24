import { Allowance } from '../../shared/bus/allowance.ts';
import { BusError, stopAll } from '../../shared/bus/bus.ts';
import type { CallerMessage, NatsBus } from '../../shared/bus/nats/bus.ts';
import { BUSY_STATUS, FORBIDDEN_STATUS } from '../../shared/bus/nats/errors.ts';
import { errorMessage, type Reason, Refused, refuse } from '../../shared/contracts/errors.ts';
import { LIMITS, QUOTAS } from '../../shared/contracts/limits.ts';
import { readEntry } from '../../shared/contracts/log.ts';
import { STREAM, subjects } from '../../shared/contracts/subjects.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { authorize } from '../../shared/domain/access/authorize.ts';
import { forbidden } from '../../shared/reasons/rights.ts';
import { KeyedMutex } from '../../shared/runtime/keyed-mutex.ts';
import { RateLimiter } from '../../shared/runtime/rate.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import type { ConsumerService } from './consumers/service.ts';
import { confineAnswer } from './jetstream-answers.ts';
import { listsSubjects, parseStreamCall } from './jetstream-calls.ts';

const QUEUE = 'gateways';
const CONSUMER = 'CONSUMER.';

const jetStreamError = (code: number, description: string) => ({ error: { code, description } });
const STATUS_BY_CODE: Partial<Record<string, number>> = { forbidden: FORBIDDEN_STATUS, busy: BUSY_STATUS };
const refusal = ({ code, message }: Reason) => jetStreamError(STATUS_BY_CODE[code] ?? 400, message);
/** A JetStream client understands a refusal only in JetStream's own format. */
function toJetStreamFormat(answer: unknown): unknown {
  const refused = Refused.safeParse(answer).data;
  return refused ? refusal(refused.error) : answer;
}

const tooFast = (host: string) => `${host} sends more than ${LIMITS.eventRate.perSecond} events a second`;
const tooMuch = (host: string) =>
  `${host} sends more than ${LIMITS.eventVolume.perSecond} characters of events a second`;

/** An agent would resend a refused event for ever, so an event that is merely too long is shortened. */
const shorten = (_: string, value: unknown) =>
  typeof value === 'string' && value.length > LIMITS.eventTextChars
    ? `${value.slice(0, LIMITS.eventTextChars - 1)}…`
    : value;

/** Returns the event to log for a host's message, or a string that says why it cannot be logged. */
function parseHostMessage(subject: string, sent: string): { id: string } | string {
  const reading = readEntry({ seq: 0, subject, body: sent });
  if (reading.kind !== 'member') return reading.kind === 'junk' ? reading.why : 'it is from a newer version';
  if (sent.length <= LIMITS.eventTextChars) return JSON.parse(sent);
  const body = JSON.stringify(JSON.parse(sent, shorten));
  const fits = body.length <= LIMITS.hostEventChars && readEntry({ seq: 0, subject, body }).kind === 'member';
  return fits ? JSON.parse(body) : `it cannot be shortened to ${LIMITS.hostEventChars} characters`;
}

/**
 * Checks and forwards the requests that callers with their own NATS account make to JetStream and to agents. If those
 * accounts imported the whole JetStream API, a push consumer could make it publish to any subject in the control
 * plane's account. Returns a function that stops the gateway.
 */
export function startGateway(bus: NatsBus, consumers: ConsumerService, runtime: Runtime): () => void {
  const { log, clock } = runtime;
  const rate = new RateLimiter(LIMITS.eventRate, clock, (host) => log.warn({ host }, tooFast(host)));
  const volume = new RateLimiter(LIMITS.eventVolume, clock, (host) => log.warn({ host }, tooMuch(host)));
  const calls = new Allowance('calls to JetStream under way', QUOTAS.jetStreamCalls, runtime);
  const checkUps = new Allowance('check-ups under way', QUOTAS.checkUps, runtime);
  const listings = new KeyedMutex();

  async function call(message: CallerMessage): Promise<unknown> {
    const { caller, subject, body } = message;
    const name = subject.slice(subjects.jetStream('').length);
    const objection = authorize(caller, { kind: 'jetstream', call: name });
    if (objection) return refuse(objection);
    if (name.startsWith(CONSUMER)) return consumers.answer(message, name.slice(CONSUMER.length));
    const request = parseStreamCall(caller, name, body);
    if (!request.ok) return request;
    const send = async () =>
      JSON.parse(await bus.request(`$JS.API.${name}`, request.value, TIMING.requestTimeoutMs));
    const answer = await (listsSubjects(request.value) ? listings.run(caller.name, send) : send());
    return confineAnswer(caller, answer);
  }

  async function append({ caller, subject, body }: CallerMessage): Promise<unknown> {
    // The agent keeps a refused event in its outbox, and sends it again.
    if (!rate.admits(caller.name)) return jetStreamError(BUSY_STATUS, tooFast(caller.name));
    if (!volume.admits(caller.name, body.length)) return jetStreamError(BUSY_STATUS, tooMuch(caller.name));
    const event = parseHostMessage(subject, body);
    if (typeof event === 'object') return { stream: STREAM, seq: await bus.log.appendOnce(subject, event) };
    const reason = forbidden(caller, `append what this server cannot read as its member's event (${event})`);
    log.warn({ host: caller.name }, reason.message);
    return refusal(reason);
  }

  async function checkUp({ subject, body }: CallerMessage): Promise<unknown> {
    try {
      return JSON.parse(await bus.request(subject, JSON.parse(body), TIMING.checkUpMs));
    } catch (error) {
      return refuse({ code: 'check-up-unanswered', message: errorMessage(error), hint: '' });
    }
  }

  const serve = (subject: string, answer: (message: CallerMessage) => Promise<unknown>) =>
    bus.serveCallers(
      subject,
      async (message) =>
        message.reply(
          await answer(message).catch((error) => {
            if (!(error instanceof BusError)) log.error({ err: error }, 'the gateway met a bug');
            return jetStreamError(503, errorMessage(error));
          }),
        ),
      QUEUE,
    );
  return stopAll(
    serve(subjects.jetStream('>'), (message) =>
      calls.during(message.caller, () => call(message)).then(toJetStreamFormat),
    ),
    serve(subjects.events, append),
    serve(subjects.checkUp('*'), (message) => checkUps.during(message.caller, () => checkUp(message))),
  );
}
