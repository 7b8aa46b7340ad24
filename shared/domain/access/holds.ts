// After the server loses history, a name's access is held until an operator readmits it, since it may have been
// revoked.

import type { Caller, FileId, Grant } from '../../contracts/access.ts';
import type { Reason } from '../../contracts/errors.ts';
import { pickLimits } from '../../contracts/grant-limits.ts';
import { accessHeld, accessNewer } from '../../reasons/access.ts';
import type { Fleet } from '../model/fleet.ts';
import { compareFile, grantFile, grantSeries } from './files.ts';
import { type Grants, missingOperator, type Stamp } from './grants.ts';

/** A credentials file that a caller has presented, and that was issued with the server's secret. */
export type ProvenFile = Caller & { file: FileId };

/** Returns a grant for another file. A file's password states its limits, so it brings them along. */
export const withFile = ({ clusters: _, expiresAt: __, ...grant }: Grant, shown: ProvenFile): Grant => ({
  ...grant,
  role: shown.role,
  file: shown.file,
  ...pickLimits(shown),
});

/**
 * Returns the grants that replace those of a restored backup. Any of them may have been revoked or rotated since, so
 * only the server's own operator is let in, with a new file. Revoked names begin a new series too, since they may have
 * been granted again. A token ends, since nobody knows how often it has been used.
 */
export function afterRestore(saved: Grants, stamp: () => Stamp): Map<string, Grant> {
  const grants = new Map<string, Grant>();
  for (const grant of saved.values()) {
    const { id, at } = stamp();
    const { name, role, number, revoked, held, unknown } = grant;
    const next = { name, role, number: number + 1, revoked: true, id, series: [...grantSeries(grant), id] };
    const since =
      revoked || role === 'token'
        ? { at: grant.at, by: grant.by, held, unknown }
        : ({ at, by: grant.by, held: 'restored' } as const);
    grants.set(name, { ...next, ...since, file: grantFile(grant), ...pickLimits(grant) });
  }
  const operator = missingOperator(grants, stamp());
  return operator ? grants.set(operator.name, operator) : grants;
}

/** Returns the grant to record after the bus has refused one of a name's files, or undefined if nothing changes. */
export function afterRefusal(shown: ProvenFile, known: Grant | undefined, stamp: Stamp): Grant | undefined {
  const { name, role, file } = shown;
  const next = { name, role, number: (known?.number ?? 0) + 1, revoked: true, ...stamp };
  if (!known) return { ...withFile(next, shown), series: [file.series, stamp.id], held: 'seen' };
  // Any other kind of hold could be lifted, which would let the file in without the limits that a later release gave
  // it.
  if (known.held === 'newer') return undefined;
  const series = grantSeries(known);
  const readmitted = !known.revoked && known.file !== undefined;
  switch (compareFile(file, known)) {
    case 'not-newer':
      return undefined;
    case 'unrelated':
      // A grant or a revocation that was made since the loss has settled the matter.
      if (!known.held && !readmitted) return undefined;
      return {
        ...next,
        role: known.role,
        series: [file.series, ...series],
        by: known.by,
        file: grantFile(known),
        ...pickLimits(known),
        held: 'contested',
      };
    case 'newer': {
      // A newer file of the current series shows that the history was rolled back unnoticed, as with a disk image.
      const renewed = file.series === series.at(-1) ? [...series, stamp.id] : series;
      const confirmed = role === known.role && renewed === series;
      // The operator has readmitted the name, and this file shows that the readmitted file had been rotated.
      if (readmitted && confirmed) return { ...withFile(known, shown), number: next.number, id: stamp.id };
      const held = known.held === 'contested' || (known.held && role === known.role) ? known.held : 'seen';
      return { ...withFile(next, shown), series: renewed, held };
    }
  }
}

/** The names that wait to be readmitted. */
export const heldNames = (grants: Iterable<Grant>): string[] =>
  [...grants].flatMap(({ name, held }) => (held && held !== 'newer' ? name : [])).sort();

type Holds = Pick<Fleet, 'heldHosts' | 'laterAccess'>;

/** Returns why a host's agent is silent, if that is because its access is held. */
export function accessHoldReasons(host: string, { heldHosts, laterAccess }: Holds): Reason[] {
  const unknown = laterAccess.get(host);
  if (unknown !== undefined) return [{ ...accessNewer([host], [unknown]), host }];
  return heldHosts.has(host) ? [{ ...accessHeld([host]), host }] : [];
}

/** Replaces an `agent-silent` reason with its real cause if the host's access is held. */
export const withHold = (reason: Reason, fleet: Holds): Reason =>
  reason.code === 'agent-silent' && reason.host
    ? (accessHoldReasons(reason.host, fleet)[0] ?? reason)
    : reason;
