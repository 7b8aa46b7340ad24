import type { Reason } from '../contracts/errors.ts';
import { LIMITS } from '../contracts/limits.ts';
import { list } from '../runtime/words.ts';

export function evenSize(name: string, size: number): Reason[] {
  if (size === 0 || size % 2 === 1) return [];
  return [
    {
      code: 'even-size',
      message: `${name} has an even number of members (${size}): it survives no more failures than ${size - 1} would`,
      hint: 'Add or remove one. A witness on a small host is enough.',
    },
  ];
}

/** `how` names the ports, and who has the first pair. */
export const getsOtherPorts = (cluster: string, hosts: string[], how: string): Reason => ({
  code: 'other-ports',
  host: hosts[0],
  message: `on ${list(hosts)}, ${cluster} gets ${how}`,
  hint: `A member keeps its ports, so give clients the endpoints that "quorate status ${cluster}" shows. It gets the first pair only if that is free when it is added.`,
});

export const lastMember = (cluster: string): Reason => ({
  code: 'last-member',
  message: `that would leave ${cluster} with no member`,
  hint: `To end the cluster: quorate destroy ${cluster} --yes`,
});

export const tooManyMembers = (cluster: string, members: number): Reason => ({
  code: 'too-many-members',
  message: `that would give ${cluster} ${members} members, and the limit is ${LIMITS.members}`,
  hint: 'Use "quorate replace", or remove a member first.',
});

export const onlyWitnesses = (cluster: string): Reason => ({
  code: 'only-witnesses',
  message: `witnesses: that would leave ${cluster} with witnesses only, and so with no endpoint`,
  hint: 'Keep at least one member that is not a witness.',
});

const addAnotherFirst = (cluster: string, host: string): string =>
  `Add another member first, or replace it with another host: quorate replace ${cluster} ${host} NEW`;

/** The default hint suits a rebuild that a command has asked for. */
export const onlyVoter = (cluster: string, host: string, hint = addAnotherFirst(cluster, host)): Reason => ({
  code: 'only-voter',
  host,
  message: `${host} is the only voter of ${cluster}, so there is nothing to rebuild it from`,
  hint,
});

export const wouldBeOnlyVoter = (cluster: string, host: string): Reason => ({
  code: 'only-voter',
  host,
  message: `${host} would be the only voter of ${cluster}, with nothing to rebuild it from`,
  hint: addAnotherFirst(cluster, host),
});
