import { refuse } from '../../shared/contracts/errors.ts';
import type { DecisionContext } from '../../shared/domain/engine/request.ts';
import { forgetCertificate, issueCertificate } from '../../shared/operations/certificates/commands.ts';
import type { CertificateCommand } from '../../shared/operations/index.ts';
import type { Signer } from '../../shared/pki/signer.ts';
import type { DecisionWriter } from './decision-writer.ts';
import { type Reply, recordAtOnce } from './settle.ts';

export const NO_KEY = refuse({
  code: 'invalid-request',
  message: 'publicKey: expected an ECDSA key on P-256 or P-384, or an RSA key of at least 2048 bits',
  hint: 'Correct it and try again. Nothing was changed.',
});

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
export async function attemptCertificateCommand(
  writer: DecisionWriter,
  command: CertificateCommand,
  by: string,
): Promise<Reply | 'conflict'> {
  const { signer } = writer;
  const context = writer.context();
  const change = decideCertificateCommand(command, context, signer);
  if (!change.ok) return change;
  const reply = await recordAtOnce(writer, change, { by, dryRun: command.body.dryRun }, context);
  if (reply === 'conflict' || !reply.changed) return reply;
  return { ...reply, issued: change.order && (await signer.sign(change.order, context.input.wall)) };
}
