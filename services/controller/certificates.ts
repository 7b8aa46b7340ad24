import type { Message } from '../../shared/bus/bus.ts';
import { CertifyRequest, type MemberCertificates } from '../../shared/contracts/certificates.ts';
import type { Accepted } from '../../shared/contracts/commands.ts';
import { type Refusal, refuse } from '../../shared/contracts/errors.ts';
import { parseBody } from '../../shared/contracts/parse.ts';
import { newDecision } from '../../shared/domain/engine/decision.ts';
import type { DecisionContext } from '../../shared/domain/engine/request.ts';
import { checkMachine } from '../../shared/domain/hosts/admission.ts';
import {
  forgetCertificate,
  issueCertificate,
  memberOrders,
} from '../../shared/operations/certificates/commands.ts';
import type { CertificateCommand } from '../../shared/operations/index.ts';
import type { Signer } from '../../shared/pki/signer.ts';
import { catchUpOrRefuse } from './catch-up.ts';
import type { DecisionWriter } from './decision-writer.ts';

const NO_KEY = refuse({
  code: 'invalid-request',
  message: 'publicKey: expected an ECDSA key on P-256 or P-384, or an RSA key of at least 2048 bits',
  hint: 'Correct it and try again. Nothing was changed.',
});

/** Signs a member's certificates for its agent. Nothing is logged here: the agent reports what it has installed. */
export async function answerCertify(
  writer: DecisionWriter,
  { subject, body }: Message,
): Promise<MemberCertificates | Refusal> {
  const { signer } = writer;
  const request = parseBody(CertifyRequest, body);
  if (!request.ok) return request;
  if (signer.keyIdOf(request.value.publicKey) === undefined) return NO_KEY;
  const outage = await catchUpOrRefuse(writer.state);
  if (outage) return outage;
  const context = writer.context();
  const host = subject.split('.')[2] ?? '';
  const objection = checkMachine(host, request.value, context.input);
  if (objection) return refuse(objection);
  const allowed = memberOrders(host, request.value, context);
  if (!allowed.ok) return allowed;
  const sign = (use: keyof typeof allowed.orders) => signer.sign(allowed.orders[use], context.input.wall);
  const [peer, server, admin] = await Promise.all([sign('peer'), sign('server'), sign('admin')]);
  return { ok: true, peer, server, admin, signedAt: context.input.wall.toISOString() };
}

/** Returns the events that a command would append, and the certificate to sign once they are in the log. */
function decideCertificateCommand(
  { verb, target, body }: CertificateCommand,
  context: DecisionContext,
  signer: Signer,
) {
  if (verb === 'cert-forget') return forgetCertificate(target, body, context);
  const key = signer.keyIdOf(body.publicKey);
  return key === undefined ? NO_KEY : issueCertificate(target, body, key, context);
}

/** Runs `cert-issue` or `cert-forget`. A certificate is logged before it is signed, so the log knows of every one. */
export async function runCertificateCommand(
  writer: DecisionWriter,
  command: CertificateCommand,
  by: string,
): Promise<Accepted | Refusal> {
  const { signer } = writer;
  const reply = { ok: true as const, done: true, warnings: [] };
  for (;;) {
    const context = writer.context();
    const change = decideCertificateCommand(command, context, signer);
    if (!change.ok) return change;
    const { cluster, events, order } = change;
    if (command.body.dryRun) return { ...reply, changed: false, seq: cluster.seq, steps: [] };

    const decision = newDecision(cluster.name, cluster, events, { by }, context);
    const seq = await writer.record(decision);
    if (seq !== 'conflict')
      return {
        ...reply,
        changed: true,
        seq,
        issued: order && (await signer.sign(order, context.input.wall)),
      };
  }
}
