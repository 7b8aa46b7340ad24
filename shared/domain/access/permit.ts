import type { Caller } from '../../contracts/access.ts';
import type { Reason } from '../../contracts/errors.ts';
import { quote } from '../../contracts/parse.ts';

const MAY = {
  host: 'A host may speak for itself, wait on the clusters in which it has a member, and read the snapshot that it is restoring.',
  viewer: 'A viewer may query, subscribe, replay and list snapshots.',
  operator: 'An operator may command, query, subscribe and replay. Only hosts and the server write events.',
};

export const forbidden = ({ role, name }: Caller, what: string): Reason => ({
  code: 'forbidden',
  message: `the ${role} ${name} may not ${what}`,
  hint: `${MAY[role]} Nothing was changed.`,
});

/** Whether a subject carries the events of one of this host's members. */
export function isHostsMemberSubject(host: string, subject: string): boolean {
  const tokens = subject.split('.');
  return subject.startsWith('quorate.evt.member.') && tokens.length === 6 && tokens[4] === host;
}

function permits({ role, name }: Caller, subject: string): boolean {
  const [, area, first, ...rest] = subject.split('.');
  switch (area) {
    case 'cmd':
    case 'host':
    case 'access':
      return role === 'operator';
    case 'query':
      return role !== 'host' || first === 'wait';
    // Which snapshot a host may read depends on the log, so the snapshot server checks that.
    case 'snapshot':
      return role === 'operator' || rest.join('.') === (role === 'viewer' ? 'list' : 'read');
    case 'evt':
      return role === 'host' && isHostsMemberSubject(name, subject) && rest.at(-1) !== 'removed';
    case 'agent':
      if (role === 'host') return first === name && rest.length === 1;
      return role === 'operator' && rest.join('.') === 'any.check-up';
    // The gateway checks each call to JetStream, and refuses in JetStream's own format.
    case 'js':
      return true;
    default:
      return false;
  }
}

/** Returns why a caller may not send on a public subject. Whatever is not permitted above is forbidden. */
export const checkPermission = (caller: Caller, subject: string): Reason | undefined =>
  permits(caller, subject) ? undefined : forbidden(caller, `send on ${quote(subject)}`);
