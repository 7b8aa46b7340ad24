import { BusError, type Message } from '../../shared/bus/bus.ts';
import { CertifyRequest, type MemberCertificates } from '../../shared/contracts/certificates.ts';
import type { Accepted, CertificateCommand } from '../../shared/contracts/commands.ts';
import { type Refusal, refuse } from '../../shared/contracts/errors.ts';
import { parseBody } from '../../shared/contracts/parse.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import {
  applicationOrder,
  forget,
  memberOrders,
  signable,
  track,
} from '../../shared/domain/decide/certificate.ts';
import { decisionOn } from '../../shared/domain/decide/decision.ts';
import type { Journal } from './journal.ts';

const NO_KEY = refuse({
  code: 'invalid-request',
  message: 'publicKey: expected an ECDSA key on P-256 or P-384, or an RSA key of at least 2048 bits',
  hint: 'Correct it and try again. Nothing was changed.',
});

/** As a certificate has it. */
const toTheSecond = (ms: number): string => new Date(ms - (ms % 1000)).toISOString();

/** Signs a member's certificates for its agent. Nothing is appended: the agent's report says what it has installed. */
export async function certify(
  journal: Journal,
  { subject, body }: Message,
): Promise<MemberCertificates | Refusal> {
  const { mirror, signer } = journal;
  const request = parseBody(CertifyRequest, body);
  if (!request.ok) return request;
  if (signer.keyIdOf(request.value.publicKey) === undefined) return NO_KEY;
  try {
    // Another controller may have made the decision that the agent is acting on, or have removed the member.
    await mirror.catchUp();
  } catch (error) {
    if (!(error instanceof BusError)) throw error;
    return refuse({ code: 'log-unavailable', message: error.message, hint: 'Ask again.' });
  }
  const context = journal.context();
  const allowed = memberOrders(subject.split('.')[2] ?? '', request.value, context);
  if (!allowed.ok) return allowed;
  const sign = (use: keyof typeof allowed.orders) => signer.sign(allowed.orders[use], context.world.wall);
  const [peer, server, admin] = await Promise.all([sign('peer'), sign('server'), sign('admin')]);
  return { ok: true, peer, server, admin };
}

/** A certificate is recorded before it is handed out, so that none exists that the log does not know of. */
export async function runCertificateCommand(
  journal: Journal,
  command: CertificateCommand,
  by: string,
): Promise<Accepted | Refusal> {
  const { signer } = journal;
  const name = command.target;
  for (;;) {
    const context = journal.context();
    const { wall } = context.world;
    const secured = signable(name, context);
    if (!secured.ok) return secured;
    const { cluster } = secured;
    const issue = command.verb === 'cert-issue' ? command.body : undefined;
    const key = issue && signer.keyIdOf(issue.publicKey);
    const change =
      command.verb === 'cert-forget'
        ? forget(cluster, command.body)
        : key === undefined
          ? NO_KEY
          : track(cluster, {
              name: command.body.name,
              key,
              issuedAt: toTheSecond(wall.getTime()),
              expiresAt: toTheSecond(wall.getTime() + command.body.ttlMs),
              transient: command.body.transient,
            });
    if (!change.ok) return change;
    const reply = { ok: true as const, done: true, warnings: [] };
    if (command.body.dryRun) return { ...reply, changed: false, seq: cluster.seq, steps: [] };

    const seq = await journal.append(
      subjects.decision(name),
      decisionOn(name, cluster, change.events, { by }, context),
    );
    if (seq === 'conflict') continue;
    const issued = issue && (await signer.sign(applicationOrder(secured, issue), wall));
    return { ...reply, changed: true, seq, issued };
  }
}
