import type { Finding } from '../../../shared/contracts/doctor.ts';
import { QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import type { ClusterView, Exposure } from '../../../shared/contracts/views.ts';
import { doubtsAboutRelease } from '../../../shared/etcd/choose-version.ts';
import { derivePublicKey, newKey } from '../../../shared/pki/keys.ts';
import type { Quorate } from '../../../shared/sdk/client.ts';
import { distinctReasons, examineEach } from './findings.ts';

/** These warnings describe an operator's own choice, so they count as notes and not as problems. */
const DELIBERATE_CODES = ['paused', 'even-size'];

/** A member that merely left before its certificates had serial numbers is not known to be a danger. */
const isOfFormerMember = ({ code, name }: Exposure): boolean =>
  code === 'certificate-unlisted' && name === undefined;

function examineCluster({
  name,
  health,
  summary,
  members,
  operations,
  warnings,
  exposures = [],
}: ClusterView): Finding {
  // A download cannot be undone, so it would be reported for ever.
  const lasting = exposures.filter(({ code }) => code !== 'snapshot-downloaded');
  const waitReasons = (state: 'running' | 'blocked') =>
    operations.filter((operation) => operation.state === state).flatMap(({ waitingFor }) => waitingFor);
  const causes = [
    ...members.flatMap(({ reason }) => reason ?? []),
    ...waitReasons('blocked'),
    ...warnings.filter(({ code }) => !DELIBERATE_CODES.includes(code)),
    ...lasting.filter((it) => !isOfFormerMember(it)),
  ];
  const problems = distinctReasons(causes);
  if (health !== 'healthy' && problems.length === 0)
    problems.push({ code: `cluster-${health}`, message: summary, hint: `See: quorate status ${name}` });
  const versions = [...new Set(members.flatMap(({ version }) => version ?? []))];
  const notes = [
    ...waitReasons('running'),
    ...lasting.filter(isOfFormerMember),
    ...warnings.filter(({ code }) => DELIBERATE_CODES.includes(code)),
    ...versions.flatMap((version) => doubtsAboutRelease(version, Date.now())),
  ];
  return {
    area: 'cluster',
    name,
    summary,
    problems,
    notes: notes.filter((note) => !problems.some(({ message }) => message === note.message)),
  };
}

/** Checks that the controller can sign. A wrong secret would otherwise go unnoticed until a renewal is due. */
async function checkSigning(
  quorate: Quorate,
  cluster: string,
  publicKey: string,
  signal: AbortSignal,
): Promise<Reason | undefined> {
  const body = { name: 'doctor', publicKey, transient: true, dryRun: true };
  try {
    await quorate.send(cluster, 'cert-issue', body, { signal });
    return undefined;
  } catch (error) {
    if (!(error instanceof QuorateError) || signal.aborted) throw error;
    return error.toJSON();
  }
}

/** `quorate` is undefined if no controller answers. */
export function examineClusters(
  views: ClusterView[],
  quorate: Quorate | undefined,
  signal: AbortSignal,
): Promise<Finding[]> {
  const publicKey = derivePublicKey(newKey());
  async function examine(view: ClusterView): Promise<Finding> {
    const finding = examineCluster(view);
    const refusal =
      quorate &&
      view.tls === 'on' &&
      (view.ca || !view.imported) &&
      (await checkSigning(quorate, view.name, publicKey, signal));
    if (!refusal) return finding;
    if (refusal.code === 'wrong-secret') return { ...finding, problems: [...finding.problems, refusal] };
    const note: Reason = {
      code: 'signing-unchecked',
      message: `it is not known whether the server can sign certificates for ${view.name}: ${refusal.message}`,
      hint: refusal.hint,
    };
    return { ...finding, notes: [...finding.notes, note] };
  }
  return examineEach(views, examine, signal);
}
