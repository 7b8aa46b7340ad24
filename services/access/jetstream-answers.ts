import * as z from 'zod';
import { NO_SUCH_MESSAGE } from '../../shared/bus/nats/errors.ts';
import type { Caller } from '../../shared/contracts/access.ts';
import { parseJson } from '../../shared/contracts/parse.ts';
import { authorize } from '../../shared/domain/access/authorize.ts';
import { redact } from '../../shared/domain/access/redact.ts';
import { isConfined } from '../../shared/domain/access/scope.ts';

const Stored = z.looseObject({
  message: z.looseObject({ subject: z.string(), data: z.string().default('') }),
});

/** Parsing drops the rest of the state, which counts and lists the subjects of every cluster. */
const StreamInfo = z.looseObject({ state: z.object({ first_seq: z.number(), last_seq: z.number() }) });

const NOT_FOUND = {
  type: 'io.nats.jetstream.api.v1.stream_msg_get_response',
  error: { code: 404, err_code: NO_SUCH_MESSAGE, description: 'no message found' },
};

/** Returns JetStream's answer as a caller may see it. An entry that it may not read looks like one that is absent. */
export function confineAnswer(caller: Caller, answer: unknown): unknown {
  const stored = Stored.safeParse(answer).data;
  if (stored && authorize(caller, { kind: 'event', subject: stored.message.subject })) return NOT_FOUND;
  if (!isConfined(caller)) return answer;
  if (!stored) return StreamInfo.safeParse(answer).data ?? answer;
  const event = parseJson(Buffer.from(stored.message.data, 'base64').toString(), Infinity);
  if (!event.ok) return NOT_FOUND;
  const data = Buffer.from(JSON.stringify(redact(caller, event.value))).toString('base64');
  return { ...stored, message: { ...stored.message, data } };
}
