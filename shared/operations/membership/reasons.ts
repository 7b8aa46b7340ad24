import type { Reason } from '../../contracts/errors.ts';
import { BY_ITSELF, list } from '../../runtime/words.ts';

export const witnessDiffers = (cluster: string, host: string, isWitness: boolean): Reason => ({
  code: 'cluster-differs',
  host,
  message: `witnesses: ${host} is a member of ${cluster} already, and is ${isWitness ? 'a' : 'no'} witness`,
  hint: 'To change that, use "quorate apply", or remove it and add it again.',
});

export const unknownMember = (cluster: string, host: string, members: string[]): Reason => ({
  code: 'not-a-member',
  host,
  message: `${host} is not a member of ${cluster} (members: ${members.join(', ')})`,
  hint: `Check the name with: quorate status ${cluster}`,
});

/** `absent` describes the voters that are not up, and `voter` names the first of them. */
export const voterInTheWay = (joiner: string, voter: string | undefined, absent: string[]): Reason => ({
  code: 'voter-in-the-way',
  host: voter,
  message: `${list(absent)}, and etcd adds no member until every voter answers: ${joiner} waits`,
  hint: 'The join goes on by itself once all voters are back.',
});

/** Says how to let a join go on without the `dead` voters. `leaving` are the unwanted members that are down. */
export function deadVotersHint(cluster: string, joiner: string, dead: string[], leaving: string[]): string {
  const clear = `"quorate remove ${cluster} ${[...new Set([...leaving, ...dead])].join(' ')}" clears the way`;
  const replace = `"quorate replace ${cluster} ${dead[0]} ${joiner}" removes it first and then adds ${joiner}`;
  return `If ${list(dead)} will not return, ${dead.length === 1 ? `${replace}, and ${clear} too` : clear}.`;
}

export const joinFirst = (cluster: string, host: string, joining: string[]): Reason => ({
  code: 'join-first',
  host,
  message: `${host} stays until ${list(joining)} ${joining.length === 1 ? 'has' : 'have'} joined`,
  hint: `This goes on by itself. To call a join off: quorate remove ${cluster} ${joining.join(' ')}`,
});

export const replacementCancelled = (cluster: string, host: string): Reason => ({
  code: 'replacement-called-off',
  host,
  message: `${host} stays, since its replacement is called off`,
  hint: `To remove it all the same: quorate remove ${cluster} ${host}`,
});

export const newHostIsVoter = (cluster: string, oldHost: string, newHost: string): Reason => ({
  code: 'already-a-member',
  host: newHost,
  message: `${newHost} is a voter of ${cluster} already, so this would only remove ${oldHost}`,
  hint: `If that is what you want: quorate remove ${cluster} ${oldHost}`,
});

export const newHostReplacesAnother = (
  cluster: string,
  oldHost: string,
  newHost: string,
  otherHost: string,
): Reason => ({
  code: 'already-a-member',
  host: newHost,
  message: `${newHost} is joining ${cluster} in place of ${otherHost} already, so this would only remove ${oldHost}`,
  hint: `Choose another host, or if that is what you want: quorate remove ${cluster} ${oldHost}`,
});

export const oldHostHasLeft = (cluster: string, oldHost: string, newHost: string): Reason => ({
  code: 'not-a-member',
  host: oldHost,
  message: `${oldHost} has left ${cluster} already, so this only adds ${newHost}`,
  hint: `To call that off: quorate remove ${cluster} ${newHost}`,
});

export const memberAnswers = (host: string): Reason => ({
  code: 'member-answers',
  host,
  message: `${host} answers again, so it is not removed`,
  hint: BY_ITSELF,
});
