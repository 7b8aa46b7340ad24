import type { Grant } from '../../contracts/access.ts';
import type { Reason } from '../../contracts/errors.ts';
import { someOf } from '../../runtime/words.ts';

export function accessNewer(names: string[], unknown: string[]): Reason {
  const name = names.length === 1 ? names[0] : 'NAME';
  return {
    code: 'access-newer',
    message: `access is held for ${someOf(names)}: a later Quorate has changed it in a way that this one does not understand (${someOf([...new Set(unknown)])})`,
    hint: `Upgrade the server. Or overrule that with a new file, which has all the rights of its role: quorate access grant ${name} --role ROLE --rotate --out FILE. Or end it: quorate access revoke ${name}`,
  };
}

/** Returns the reason for those of the grants that are held because a later release has changed them, if any are. */
export function heldForNewer(grants: Iterable<Grant>): Reason | undefined {
  const held = [...grants].filter((grant) => grant.held === 'newer');
  const unknown = held.flatMap((grant) => grant.unknown ?? []);
  return held.length > 0 ? accessNewer(held.map(({ name }) => name).sort(), unknown) : undefined;
}
