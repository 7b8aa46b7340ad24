import type { Caller, Grant, ReadmitCommand } from '../../contracts/access.ts';
import { type Refusal, refuse } from '../../contracts/errors.ts';
import { CONTROLLER_NAME } from '../../contracts/events.ts';
import { pickLimits } from '../../contracts/grant-limits.ts';
import {
  fileEnded,
  filesContested,
  hasAccessAlready,
  namedAndExcepted,
  nameNotListed,
  revokedNotHeld,
} from '../../reasons/readmit.ts';
import { authorize } from './authorize.ts';
import { compareFile, grantFile, grantSeries } from './files.ts';
import { type Grants, revokeGrant, type Stamp } from './grants.ts';
import { afterRefusal, type ProvenFile, withFile } from './holds.ts';
import { heldForNewer } from './newer.ts';

/**
 * A person whom the backup does not know must be named, so that `--all` cannot give an unknown person the whole fleet.
 */
const isAmongAll = ({ held, role }: Grant): boolean =>
  held === 'restored' || (held === 'seen' && role === 'host');

const readmitted = (grant: Grant, stamp: Stamp, command: string | undefined): Grant => ({
  name: grant.name,
  role: grant.role,
  number: grant.number + 1,
  revoked: false,
  ...stamp,
  // Nobody knows who granted a file that the server has only seen, so whoever lets it in answers for it.
  by: grant.by === CONTROLLER_NAME && grant.held !== 'restored' ? stamp.by : grant.by,
  command,
  series: grantSeries(grant),
  file: grantFile(grant),
  ...pickLimits(grant),
});

/** Returns the grant to readmit for a file of which the operator has passed a copy. */
function grantForShownFile(shown: ProvenFile, known: Grant | undefined, stamp: Stamp): Grant | Refusal {
  const { name, role, file } = shown;
  const own = known && grantFile(known);
  if (known && (known.held || !known.revoked) && own?.series === file.series && own.number === file.number)
    return known.held === 'contested' ? { ...known, held: 'seen' } : known;
  // A grant or a revocation that was made since the loss has settled the matter, but a readmission has not.
  const unsettled = known?.held || (known?.file && !known.revoked);
  if (known && unsettled && (known.held === 'contested' || compareFile(file, known) === 'unrelated')) {
    // The operator's choice puts this file's series after the others, but cannot revive a file that is known to be old.
    const others = grantSeries(known).filter((it) => it !== file.series);
    if (file.series !== own?.series || file.number > own.number)
      return { ...withFile(known, shown), series: [...others, file.series, stamp.id], held: 'seen' };
  }
  const newer = afterRefusal(shown, known, stamp);
  if (newer) return { ...newer, held: 'seen' };
  return refuse(fileEnded(name, role));
}

/** Returns the grants to record, revocations first. If any name is refused, nothing is changed. */
export function decideReadmit(
  { id, all, names, except }: ReadmitCommand,
  files: ProvenFile[],
  everyone: Grants,
  stamp: () => Stamp,
  caller?: Caller,
): { ok: true; changes: Grant[] } | Refusal {
  const check = (grant: Caller) => authorize(caller, { kind: 'grant', grant });
  const [objection] = files.flatMap((file) => check(file) ?? check(everyone.get(file.name) ?? file) ?? []);
  if (objection) return refuse(objection);
  // To an operator with limits, a name that goes beyond them looks like one that was never granted.
  const grants: Grants = new Map([...everyone].filter(([, grant]) => !check(grant)));
  const named = [...names, ...files.map(({ name }) => name)];
  const newer = heldForNewer([...new Set(named)].flatMap((name) => grants.get(name) ?? []));
  if (newer) return refuse(newer);
  const changes = new Map<string, Grant>();
  for (const name of except) {
    const known = grants.get(name);
    // A mistyped name would let in the very caller that was meant to stay out.
    if (!known) return refuse(nameNotListed(name));
    if (!known.revoked) return refuse(hasAccessAlready(name));
    if (names.includes(name) || files.some((file) => file.name === name))
      return refuse(namedAndExcepted(name));
    if (known.file || known.held) changes.set(name, revokeGrant(known, stamp(), id));
  }
  for (const shown of files) {
    const held = grantForShownFile(shown, grants.get(shown.name), stamp());
    if ('ok' in held) return held;
    if (held.held) changes.set(held.name, readmitted(held, stamp(), id));
  }
  for (const name of names.filter((it) => !changes.has(it))) {
    const known = grants.get(name);
    if (!known) return refuse(nameNotListed(name));
    if (known.revoked && !known.held) return refuse(revokedNotHeld(name, known.role));
    if (known.held === 'contested') return refuse(filesContested(name, known.role));
    if (known.held) changes.set(name, readmitted(known, stamp(), id));
  }
  for (const grant of all ? grants.values() : [])
    if (isAmongAll(grant) && !changes.has(grant.name))
      changes.set(grant.name, readmitted(grant, stamp(), id));
  return { ok: true, changes: [...changes.values()] };
}
