// Moves the clusters to a new secret, through the same commands that an operator can send.

import { QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import type { SecretRotation } from '../../../shared/contracts/secret-rotation.ts';
import type { ClusterView } from '../../../shared/contracts/views.ts';
import { clustersQueued } from '../../../shared/reasons/secret.ts';
import type { Quorate } from '../../../shared/sdk/client.ts';

/** Clusters share hosts, so only this many restart their members at a time. */
const AT_ONCE = 8;

const withClusterName = (cluster: string, reason: Reason): Reason => ({
  ...reason,
  message: `${cluster}: ${reason.message}`,
});

const isRestarting = ({ ca, operations }: ClusterView): boolean =>
  Boolean(ca?.rotation) &&
  operations.some(
    ({ kind, waitingFor }) =>
      kind === 'cert-rotate-ca' && waitingFor.some(({ code }) => code === 'step-running'),
  );

/**
 * Sends the commands that are due, and returns what the clusters still wait for. It returns nothing once none of them
 * needs the retiring secret. Every command is safe to repeat.
 */
export async function moveClusters(
  quorate: Quorate,
  { secret, force, by }: SecretRotation,
  retiring: string,
  signal: AbortSignal,
): Promise<Reason[]> {
  const needsOldCas = ({ ca }: ClusterView) =>
    ca?.secret === retiring || (ca?.secret === secret && ca.rotation !== null);
  const views = (await quorate.clusters({ signal })).filter(
    (view) => view.hosts.length > 0 && (needsOldCas(view) || view.login?.secret === retiring),
  );
  let freeSlots = AT_ONCE - views.filter(isRestarting).length;
  const reasons: Reason[] = [];
  const queued: string[] = [];
  for (const view of views) {
    const { name, ca, login } = view;
    const waits = view.operations.flatMap(({ kind, waitingFor }) =>
      kind === 'cert-rotate-ca' ? waitingFor : [],
    );
    const isDue = needsOldCas(view) && (waits.length === 0 || (force && !isRestarting(view)));
    try {
      if (login?.secret === retiring) await quorate.send(name, 'login-reencrypt', { by }, { signal });
      if (isDue && (ca?.rotation || freeSlots > 0)) {
        await quorate.send(name, 'cert-rotate-ca', { by, force, keepCa: true }, { signal });
        if (!ca?.rotation) freeSlots -= 1;
      }
      if (waits.length === 0) queued.push(name);
      reasons.push(...waits.map((reason) => withClusterName(name, reason)));
    } catch (error) {
      if (!(error instanceof QuorateError) || error.code === 'unreachable') throw error;
      const hint =
        error.code === 'quorum-at-risk'
          ? `Give it a member to spare, or: quorate cert rotate-ca ${name} --keep-ca --allow-downtime`
          : error.hint;
      reasons.push(withClusterName(name, { ...error.toJSON(), hint }));
    }
  }
  return [...reasons, ...(queued.length > 0 ? [clustersQueued(queued)] : [])];
}
