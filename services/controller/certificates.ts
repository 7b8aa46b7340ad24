import type { CertifyRequest, MemberCertificates } from '../../shared/contracts/certificates.ts';
import { type Refusal, refuse } from '../../shared/contracts/errors.ts';
import { CONTROLLER_NAME } from '../../shared/contracts/events.ts';
import type { Authorities, CaRef, Pki } from '../../shared/contracts/pki.ts';
import type { DecisionContext } from '../../shared/domain/engine/request.ts';
import { checkMachine } from '../../shared/domain/hosts/admission.ts';
import { applicationTrust, memberTrust } from '../../shared/domain/model/pki.ts';
import {
  confirmCertificate,
  forgetCertificate,
  issueCertificate,
  type Requester,
} from '../../shared/operations/certificates/commands.ts';
import { orderMemberCertificates } from '../../shared/operations/certificates/members.ts';
import type { CertificateCommand } from '../../shared/operations/index.ts';
import type { Signer } from '../../shared/pki/signer.ts';
import type { DecisionWriter } from './decision-writer.ts';
import { type Reply, recordAtOnce } from './settle.ts';

const NO_KEY = refuse({
  code: 'invalid-request',
  message: 'publicKey: expected an ECDSA key on P-256 or P-384, or an RSA key of at least 2048 bits',
  hint: 'Correct it and try again. Nothing was changed.',
});

/** Returns the events that a command would append, and the certificate to sign once they are in the log. */
function decideCertificateCommand(
  { verb, target, body }: CertificateCommand,
  requester: Requester,
  context: DecisionContext,
  signer: Signer,
) {
  if (verb === 'cert-forget') return forgetCertificate(target, body, context);
  if (verb === 'cert-confirm') return confirmCertificate(target, body, context);
  const key = signer.keyIdOf(body.publicKey);
  if (key === undefined) return NO_KEY;
  return issueCertificate(
    target,
    body,
    { ...requester, key, serial: signer.newSerial(context.input.wall) },
    context,
  );
}

/** Joins the certificates of several CAs into one PEM text. */
async function bundle(
  signer: Signer,
  cluster: string,
  cas: CaRef[],
  part: 'certificate' | 'chain',
): Promise<string> {
  const described = await Promise.all(cas.map((ca) => signer.describeCa(cluster, ca)));
  return [...new Set(described.map((it) => it[part]))].join('');
}

const refs = (kind: CaRef['kind'], all: Authorities[]): CaRef[] => all.map((of) => ({ kind, of }));

/**
 * Returns the CAs that a member's ports accept, and its revocation list. The issuers of a supplied CA are left out,
 * because the port would then accept whatever else they have signed.
 */
export async function describeMemberTrust(signer: Signer, cluster: string, pki: Pki) {
  const trusted = memberTrust(pki);
  const serials = pki.revoked?.map(({ serial }) => serial) ?? [];
  const [peerCas, clientCas, revocationList] = await Promise.all([
    bundle(signer, cluster, refs('peer', trusted), 'certificate'),
    bundle(signer, cluster, refs('client', trusted), 'certificate'),
    signer.signRevocationList(cluster, { kind: 'client', of: pki }, serials),
  ]);
  const withMore = (cas: string, more: 'peerTrust' | 'clientTrust') =>
    [cas, ...new Set(trusted.map((it) => it[more] ?? ''))].join('');
  return {
    peerCas: withMore(peerCas, 'peerTrust'),
    clientCas: withMore(clientCas, 'clientTrust'),
    revocationList,
  };
}

/** Runs `cert-issue`, `cert-confirm` or `cert-forget`. A certificate is logged before it is signed. */
export async function attemptCertificateCommand(
  writer: DecisionWriter,
  command: CertificateCommand,
  requester: Requester,
): Promise<Reply | 'conflict'> {
  const { signer } = writer;
  const context = writer.context();
  const change = decideCertificateCommand(command, requester, context, signer);
  if (!change.ok) return change;
  const reply = await recordAtOnce(
    writer,
    change,
    { by: requester.by, dryRun: command.body.dryRun },
    context,
  );
  const { order, cluster } = change;
  if (reply === 'conflict' || !reply.changed || !order || !cluster.spec.pki) return reply;
  const [certificate, ca] = await Promise.all([
    signer.sign(order),
    bundle(signer, cluster.name, refs('client', applicationTrust(cluster.spec.pki)), 'chain'),
  ]);
  return { ...reply, issued: { certificate, ca } };
}

/** Logs and signs a member's certificates for its agent, which also gets all else that the member's TLS needs. */
export async function attemptCertify(
  writer: DecisionWriter,
  host: string,
  request: CertifyRequest,
): Promise<MemberCertificates | Refusal | 'conflict'> {
  const { signer } = writer;
  const key = signer.keyIdOf(request.publicKey);
  if (key === undefined) return NO_KEY;
  const context = writer.context();
  const { wall } = context.input;
  const objection = checkMachine(host, request, context.input);
  if (objection) return refuse(objection);
  const allowed = orderMemberCertificates(
    host,
    request,
    { key, newSerial: () => signer.newSerial(wall) },
    context,
  );
  if (!allowed.ok) return allowed;
  const [recorded, { peerCas, clientCas, revocationList }, [peer = '', server = '', admin = '']] =
    await Promise.all([
      recordAtOnce(writer, allowed, { by: CONTROLLER_NAME, dryRun: false }, context),
      describeMemberTrust(signer, request.cluster, allowed.pki),
      // They are signed meanwhile, and given out only once the log has them.
      Promise.all(allowed.orders.map((order) => signer.sign(order))),
    ]);
  if (recorded === 'conflict') return recorded;
  return {
    ok: true,
    peer: { certificate: peer, ca: peerCas },
    server: { certificate: server, ca: clientCas },
    admin: { certificate: admin, ca: clientCas },
    signedAt: wall.toISOString(),
    revision: allowed.pki.revision ?? 0,
    inheritsPeerCertificate: allowed.pki.inheritsPeerCertificates,
    revocationList,
  };
}
