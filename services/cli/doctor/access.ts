import type { Finding } from '../../../shared/contracts/doctor.ts';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import { isUnderWay } from '../../../shared/contracts/secret-rotation.ts';
import type { Quorate } from '../../../shared/sdk/client.ts';

/** Reports the credentials that a revoked caller may still have, and a rotation of the secret that has not ended. */
export async function examineAccess(quorate: Quorate, signal: AbortSignal): Promise<Finding[]> {
  // A server of the first release knows neither request, and an operator with limits may not make the second.
  const unlessRefused = (error: unknown) =>
    error instanceof QuorateError && !signal.aborted ? undefined : Promise.reject(error);
  const exposures = await quorate.access.exposures({ signal }).catch(unlessRefused);
  if (!exposures) return [];
  const secret = await quorate.secret.status({ signal }).catch(unlessRefused);
  const problems = [...exposures, ...(secret?.warnings ?? [])]
    .filter(({ code }) => code === 'granted-by-revoked' || code === 'secret-rotation-unrecorded')
    .map(({ code, message, hint }) => ({ code, message, hint }));
  const isRotating = secret?.phase && isUnderWay({ phase: secret.phase });
  if (problems.length === 0 && !isRotating) return [];
  const summary = isRotating ? 'the secret is being rotated' : 'some credentials work that should not';
  return [
    {
      area: 'control-plane',
      name: 'credentials',
      summary,
      problems,
      notes: isRotating ? secret.waitingFor : [],
    },
  ];
}
