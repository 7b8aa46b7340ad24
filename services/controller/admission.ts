import { BusError, type Message } from '../../shared/bus/bus.ts';
import { type Admission, AdmissionRequest } from '../../shared/contracts/admission.ts';
import { type Refusal, refuse } from '../../shared/contracts/errors.ts';
import { parseBody } from '../../shared/contracts/parse.ts';
import { admitMember } from '../../shared/domain/hosts/admission.ts';
import type { StateCache } from '../../shared/state/state-cache.ts';

/** Tells an agent whether a member that it has on disk may run. Nothing is appended to the log. */
export async function answerAdmission(
  state: StateCache,
  { subject, body }: Message,
): Promise<Admission | Refusal> {
  const request = parseBody(AdmissionRequest, body);
  if (!request.ok) return request;
  try {
    // Another controller may just have destroyed or restored the member's cluster.
    await state.catchUp();
  } catch (error) {
    if (!(error instanceof BusError)) throw error;
    return refuse({ code: 'log-unavailable', message: error.message, hint: 'Ask again.' });
  }
  return admitMember(subject.split('.')[2] ?? '', request.value, state.input());
}
