import * as z from 'zod';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { type CertifyRequest, MemberCertificates } from '../../../shared/contracts/certificates.ts';
import { type Reason, Refused } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import type { AgentDeps } from '../deps.ts';

const Answer = z.union([MemberCertificates, Refused]);

/** What a controller has signed for one of a member's keys. */
export interface Certified {
  publicKey: string;
  issued: MemberCertificates;
}

export const certificatePending = (host: string, why: string): Reason => ({
  code: 'certificate-pending',
  host,
  message: `${host} waits for a certificate (${why})`,
  hint: 'It keeps asking. Check that a server with a controller runs, and that this host reaches the bus.',
});

/** Asks a controller for a member's TLS files. If the current key has been revoked, it asks again with a new key. */
export async function requestCertificates(
  assignment: Assignment,
  key: 'current' | 'new',
  deps: AgentDeps,
): Promise<Certified | Reason> {
  const { bus, machine } = deps;
  const { host, cluster, member, decision, spec } = assignment;
  const { address, agent } = machine;
  const publicKey = await machine.keyring.publicKey(assignment, key);
  const held = { ...decision, revision: spec.pki?.revision ?? 0 };
  const request: CertifyRequest = { cluster, member, publicKey, address, agent, held };
  const answer = parseBody(
    Answer,
    await bus.request(subjects.certify(host), request, TIMING.requestTimeoutMs),
    Infinity,
  );
  const result = answer.ok ? answer.value : answer;
  if (result.ok) return { publicKey, issued: result };
  const { code, message } = result.error;
  if (code === 'key-revoked') {
    machine.keyring.forgetNewKey(assignment, publicKey);
    if (key === 'current') return requestCertificates(assignment, 'new', deps);
  }
  if (code === 'log-unavailable' || code === 'busy') return certificatePending(host, message);
  return { ...result.error, host, message: `${host} is refused a certificate: ${message}` };
}
