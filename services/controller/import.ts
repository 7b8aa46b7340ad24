import { ROOT_USER } from '../../shared/contracts/certificates.ts';
import { lacksCaKey } from '../../shared/contracts/import.ts';
import type { AdmittedCas, Authorities } from '../../shared/contracts/pki.ts';
import type { SurveyRequest } from '../../shared/contracts/survey.ts';
import type { DecisionContext } from '../../shared/domain/engine/request.ts';
import { leafExpiry } from '../../shared/domain/model/pki.ts';
import { needsSurvey } from '../../shared/operations/import/command.ts';
import type { ClusterCommand } from '../../shared/operations/index.ts';
import { newAuthorities } from '../../shared/operations/rotate-ca/authorities.ts';
import { readRevokedSerials } from '../../shared/pki/issuer.ts';
import { newKeyPair } from '../../shared/pki/keys.ts';
import type { DecisionWriter } from './decision-writer.ts';

type ImportCommand = Extract<ClusterCommand, { verb: 'import' }>;

/** The certificate with which agents look at a cluster is in no log, and so cannot be revoked. It lasts this long. */
const SURVEY_CERTIFICATE_MS = 2 * 60_000;

/** Signs a certificate for etcd's root user, since the members' own may be of no use to a client. */
async function signForSurvey(
  { signer, state }: DecisionWriter,
  cluster: string,
  of: Authorities,
): Promise<SurveyRequest['ca']> {
  const { wall } = state.input();
  const { privateKey: key, publicKey } = newKeyPair();
  const ca = { kind: 'client', of } as const;
  const certificate = await signer.sign({
    cluster,
    ca,
    publicKey,
    serial: signer.newSerial(wall),
    holder: 'import',
    commonName: ROOT_USER,
    uses: ['client'],
    expiresAt: leafExpiry(ca, wall, SURVEY_CERTIFICATE_MS),
  });
  return of.supplied && { chain: of.supplied.chain, certificate, key };
}

/** Has the agents look for etcd, and returns what the import is decided from. */
export async function surveyForImport(
  writer: DecisionWriter,
  { target, body }: ImportCommand,
  cas: AdmittedCas | undefined,
): Promise<Pick<DecisionContext, 'surveys' | 'login' | 'revokedSerials'>> {
  const { signer, state } = writer;
  const { hosts, user, password } = body;
  const known = state.fleet.clusters.get(target);
  const spec = known?.destroyed ? undefined : known?.spec;
  // The agents are sent secrets, so they are asked only if the answer can matter.
  const isGivenKey = spec !== undefined && lacksCaKey(spec) && cas?.supplied !== undefined;
  if (spec && known && !needsSurvey(known, hosts) && !isGivenKey) return {};
  const given = password === undefined ? undefined : { user, password };
  const authorities = cas?.supplied
    ? newAuthorities(cas, undefined, writer.context())
    : spec?.imported && spec.pki;
  const request: SurveyRequest = {
    cluster: target,
    purpose: body.observe || body.dryRun ? 'read' : 'take-over',
    ca: authorities?.supplied && (await signForSurvey(writer, target, authorities)),
    trustCa: cas?.clientTrust,
    login: given ?? (spec?.login && signer.decryptLogin(target, spec.login)),
    unset: body.unset,
    clusterId: (spec && known?.bootstrap?.clusterId) ?? body.clusterId,
  };
  const answers = await Promise.all(
    hosts.map(async (host) => [host, await writer.surveyEtcd(host, request)] as const),
  );
  const lists = answers.flatMap(([, { found }]) => found.flatMap((it) => it.revocationLists ?? []));
  return {
    surveys: new Map(answers),
    revokedSerials: [...new Set(lists.flatMap(readRevokedSerials))],
    login: given && signer.encryptLogin(target, given),
  };
}
