// All consumers of the log live in the control plane's account. The gateway puts each caller's name before the names of
// its consumers, so that two callers can use the same name, and neither can reach the other's.

import { STREAM } from '../../../shared/contracts/subjects.ts';

/** No caller's name contains this. */
const SEPARATOR = '~';

export const ownerOf = (stored: string): string | undefined => {
  const end = stored.indexOf(SEPARATOR);
  return end < 0 ? undefined : stored.slice(0, end);
};

/** Returns the name under which JetStream knows a caller's consumer. Deliveries show that name, so it is accepted too. */
export const storedName = (owner: string, name: string): string =>
  ownerOf(name) === owner ? name : `${owner}${SEPARATOR}${name}`;

export const shownName = (stored: string): string => stored.slice(stored.indexOf(SEPARATOR) + 1);

const PULL = `$JS.API.CONSUMER.MSG.NEXT.${STREAM}.`;

/** The subjects on which a client pulls from a consumer, acknowledges a delivery, and answers flow control. */
export const TRAFFIC_SUBJECTS = [`${PULL}*`, '$JS.ACK.>', '$JS.FC.>'];

/** Such a subject has this many tokens in its first form. The second puts a domain and an account before the stream. */
const SHORT_FORM_TOKENS: Partial<Record<string, number>> = { ACK: 9, FC: 5 };

/** Returns where to pass on what a caller has sent on one of {@link TRAFFIC_SUBJECTS}, unless that is another's consumer. */
export function routeTraffic(owner: string, subject: string): string | undefined {
  if (subject.startsWith(PULL)) return `${PULL}${storedName(owner, subject.slice(PULL.length))}`;
  const tokens = subject.split('.');
  const short = SHORT_FORM_TOKENS[tokens[1] ?? ''];
  // JetStream tells the forms apart by their length, so a name at another position must not count.
  if (short === undefined || (tokens.length !== short && tokens.length < short + 2)) return undefined;
  const [stream, consumer = ''] = tokens.slice(tokens.length === short ? 2 : 4);
  return stream === STREAM && ownerOf(consumer) === owner ? subject : undefined;
}
