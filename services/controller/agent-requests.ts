import { type BulkheadPolicy, bulkhead } from 'cockatiel';
import { type Bus, type Message, onOutage, stopAll } from '../../shared/bus/bus.ts';
import { type Admission, AdmissionRequest } from '../../shared/contracts/admission.ts';
import { CertifyRequest, type MemberCertificates } from '../../shared/contracts/certificates.ts';
import { type Refusal, refuse } from '../../shared/contracts/errors.ts';
import { type LoginAnswer, LoginRequest } from '../../shared/contracts/login.ts';
import { parseBody } from '../../shared/contracts/parse.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { admitMember, checkMachine } from '../../shared/domain/hosts/admission.ts';
import { allMembers } from '../../shared/domain/model/state.ts';
import { KeyedMutex } from '../../shared/runtime/keyed-mutex.ts';
import { RateLimiter } from '../../shared/runtime/rate.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import { attemptCertify } from './certificates.ts';
import type { DecisionWriter } from './decision-writer.ts';
import { QUEUE } from './serve-commands.ts';
import { retryOnConflict } from './settle.ts';

/** The limit on one host's requests of each kind. An agent makes one per member at boot, then at most one a second. */
const AGENT_REQUEST_RATE = { perSecond: 50, burst: 500 };
const TOO_OFTEN = refuse({
  code: 'busy',
  message: `this host makes more than ${AGENT_REQUEST_RATE.perSecond} such requests a second`,
  hint: 'Ask again shortly.',
});

const refuseOnOutage = onOutage(({ message }) =>
  refuse({ code: 'log-unavailable', message, hint: 'Ask again.' }),
);

const askingHost = (subject: string): string => subject.split('.')[2] ?? '';

/**
 * Catches up with the log, or returns the refusal to send if it cannot be read. Call it before answering an agent,
 * since another controller may just have added or removed that agent's member, or ended its cluster.
 */
const catchUpOrRefuse = ({ state }: DecisionWriter) => state.catchUp().then(() => undefined, refuseOnOutage);

/** Tells an agent whether a member that it has on disk may run. Nothing is appended to the log. */
async function answerAdmission(
  writer: DecisionWriter,
  { subject, body }: Message,
): Promise<Admission | Refusal> {
  const request = parseBody(AdmissionRequest, body);
  if (!request.ok) return request;
  const outage = await catchUpOrRefuse(writer);
  if (outage) return outage;
  return admitMember(askingHost(subject), request.value, writer.state.input());
}

/**
 * Signing for many members at once holds up this thread for so long that every append times out. With only one at a
 * time, the thread would be idle during each append.
 */
const SIGNED_AT_ONCE = 4;

/** The founders of a cluster ask together, and take turns under `mutex` so that their appends do not conflict. */
async function answerCertify(
  writer: DecisionWriter,
  { subject, body }: Message,
  mutex: KeyedMutex,
  signings: BulkheadPolicy,
): Promise<MemberCertificates | Refusal> {
  const request = parseBody(CertifyRequest, body);
  if (!request.ok) return request;
  const attempt = () => attemptCertify(writer, askingHost(subject), request.value);
  const certify = () => retryOnConflict(() => signings.execute(attempt));
  return (await catchUpOrRefuse(writer)) ?? mutex.run(request.value.cluster, certify).catch(refuseOnOutage);
}

/** Decrypts a cluster's etcd login, but only for the agent of one of its members. */
export async function answerLogin(writer: DecisionWriter, { subject, body }: Message): Promise<LoginAnswer> {
  const request = parseBody(LoginRequest, body);
  if (!request.ok) return request;
  const outage = await catchUpOrRefuse(writer);
  if (outage) return outage;
  const { input, secret } = writer.context();
  const host = askingHost(subject);
  const objection = checkMachine(host, request.value, input);
  if (objection) return refuse(objection);

  const { cluster: name, member } = request.value;
  const cluster = input.fleet.clusters.get(name);
  const isMember = cluster && allMembers(cluster).some((it) => it.incarnation === member && it.host === host);
  const encrypted = isMember ? cluster.spec.login : undefined;
  if (!encrypted) {
    return refuse({
      code: 'not-a-member',
      message: `the event log has no such member of ${name} on ${host}, or no login for it`,
      hint: 'If the log has lost it, "quorate doctor" says so. Otherwise it has been removed.',
    });
  }
  const login = writer.signer.decryptLogin(name, encrypted);
  if (login) return { ok: true, login };
  return refuse({
    code: 'wrong-secret',
    message: `the login of ${name} was encrypted with the secret ${encrypted.secret}, and a server with the secret ${secret} cannot decrypt it`,
    hint: `Give every server the same --secret-file. If the old one is lost: quorate login set ${name} --password-file FILE`,
  });
}

/**
 * Gives a repeat of a request the answer that is still being made for the first. An agent repeats a request that times
 * out, so a controller that is behind with signing would otherwise get more work, and finish only what nobody waits for.
 */
export function sharingAnswers<T>(
  answer: (message: Message) => Promise<T>,
): (message: Message) => Promise<T> {
  const open = new Map<string, Promise<T>>();
  return (message) => {
    const key = `${message.subject} ${message.body}`;
    const shared = open.get(key) ?? answer(message).finally(() => open.delete(key));
    open.set(key, shared);
    return shared;
  };
}

/** Answers the agents' requests for certificates, admission and logins. Returns a function that stops serving. */
export function serveAgentRequests(bus: Bus, writer: DecisionWriter, { clock, log }: Runtime): () => void {
  const rate = new RateLimiter(AGENT_REQUEST_RATE, clock, (subject) =>
    log.warn({ subject }, `more than ${AGENT_REQUEST_RATE.perSecond} requests a second: refusing some`),
  );
  const mutex = new KeyedMutex();
  const signings = bulkhead(SIGNED_AT_ONCE, Infinity);
  const certify = sharingAnswers((message) => answerCertify(writer, message, mutex, signings));

  function serve(subject: string, answer: (writer: DecisionWriter, message: Message) => Promise<unknown>) {
    const logBug = (err: unknown) => log.error({ subject, err }, 'answering an agent met a bug');
    const handle = (message: Message) =>
      rate.admits(message.subject)
        ? answer(writer, message).then(message.reply, logBug)
        : message.reply(TOO_OFTEN);
    return bus.subscribe(subject, handle, QUEUE);
  }
  return stopAll(
    serve(subjects.certify('*'), (_, message) => certify(message)),
    serve(subjects.admission('*'), answerAdmission),
    serve(subjects.login('*'), answerLogin),
  );
}
