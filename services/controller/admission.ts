import type { Message } from '../../shared/bus/bus.ts';
import { type Admission, AdmissionRequest } from '../../shared/contracts/admission.ts';
import type { Refusal } from '../../shared/contracts/errors.ts';
import { parseBody } from '../../shared/contracts/parse.ts';
import { admitMember } from '../../shared/domain/hosts/admission.ts';
import type { StateCache } from '../../shared/state/state-cache.ts';
import { catchUpOrRefuse } from './catch-up.ts';

/** Tells an agent whether a member that it has on disk may run. Nothing is appended to the log. */
export async function answerAdmission(
  state: StateCache,
  { subject, body }: Message,
): Promise<Admission | Refusal> {
  const request = parseBody(AdmissionRequest, body);
  if (!request.ok) return request;
  const outage = await catchUpOrRefuse(state);
  if (outage) return outage;
  return admitMember(subject.split('.')[2] ?? '', request.value, state.input());
}
