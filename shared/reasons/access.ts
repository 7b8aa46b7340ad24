import type { Reason } from '../contracts/errors.ts';
import { listSome } from '../runtime/words.ts';

export const READMIT_HINT =
  'To let them in: quorate access readmit --all [--except NAME,NAME]. Except whoever was revoked since. For anyone whose file was rotated since, host or person, pass a copy of the new one as --file, or except them too. "quorate access list" shows who is held, and why.';

export const fileUnseen = (hosts: string[]): Reason => ({
  code: 'file-unseen',
  message: `no agent of ${listSome(hosts)} has shown which file it has, so the file that is let in may have been rotated away`,
  hint: 'That is so for an agent that is off, or of version 0.1.0. If a file was rotated after the backup, pass a copy of the new one: quorate access readmit --file FILE',
});

export const accessHeld = (names: string[]): Reason => ({
  code: 'access-held',
  message: `access is held for ${listSome(names)}: the server has lost a part of its history, which may have revoked it`,
  hint: READMIT_HINT,
});

export function accessNewer(names: string[], unknown: string[]): Reason {
  const name = names.length === 1 ? names[0] : 'NAME';
  return {
    code: 'access-newer',
    message: `access is held for ${listSome(names)}: a later Quorate has changed it in a way that this one does not understand (${listSome([...new Set(unknown)])})`,
    hint: `Upgrade the server. Or overrule that with a new file, which has none of the limits of the old one: quorate access grant ${name} --role ROLE --rotate --out FILE. Or end it: quorate access revoke ${name}`,
  };
}

/** The credentials belong to another operator. */
export const othersCredentials = (name: string, by: string): Reason => ({
  code: 'forbidden',
  message: `the operator ${name} has access already, granted by ${by}, and no other operator may fetch those credentials`,
  hint: 'Pass --rotate to replace them, which is recorded and ends the old ones.',
});

/** A new file would shut out a running agent, and the old file may have been revoked. Only the operator can choose. */
export const hostFileHeld = (name: string): Reason => ({
  code: 'access-held',
  message: `the host ${name} has a file from before the server lost a part of its history, which may have revoked it`,
  hint: `To let it in with that file: quorate access readmit ${name}. For a new file, which ends the old one, pass --rotate.`,
});

export const accessEnded = (role: string, name: string, state: 'held' | 'revoked'): Reason => ({
  code: 'credentials-refused',
  message: `the access of the ${role} ${name} is ${state}`,
  hint: 'Nothing was changed. An operator can see more with: quorate access list',
});

export const neverGranted = (name: string): Reason => ({
  code: 'unknown-grant',
  message: `${name} was never granted access`,
  hint: 'Check the name with: quorate access list',
});

export const lastOperator = (name: string): Reason => ({
  code: 'last-operator',
  message: `${name} is the only operator without limits`,
  hint: `Grant another first, or replace its credentials: quorate access grant ${name} --role operator --rotate --out FILE`,
});

export const hasOtherRole = (name: string, role: string): Reason => ({
  code: 'name-taken',
  message: `${name} has the role ${role}`,
  hint: `Choose another name, or first: quorate access revoke ${name}`,
});
