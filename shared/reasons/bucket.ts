import type { Reason } from '../contracts/errors.ts';
import { BY_ITSELF, entries } from '../runtime/words.ts';

const CREDENTIALS = 'Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the profile or role in use.';
const REGION = "Set AWS_REGION to the bucket's region.";
const CONNECTION = 'Check the store, the network and AWS_ENDPOINT_URL.';

/** What to do about the errors that S3 and its client library name. */
const ADVICE = new Map([
  ['NoSuchBucket', 'Create the bucket, or correct its name.'],
  [
    'AccessDenied',
    'The credentials need to list the bucket, and to get, put and delete objects under the prefix.',
  ],
  ['InvalidAccessKeyId', CREDENTIALS],
  ['SignatureDoesNotMatch', CREDENTIALS],
  ['ExpiredToken', CREDENTIALS],
  ['CredentialsProviderError', CREDENTIALS],
  ['RequestTimeTooSkewed', "Set this machine's clock."],
  ['AuthorizationHeaderMalformed', REGION],
  ['PermanentRedirect', REGION],
  ['InvalidObjectState', 'The object is in an archive class. Restore it there first.'],
]);

export const storeUnavailable = (url: string, name: string, detail: string): Reason => ({
  code: 'snapshot-store-unavailable',
  message: `${url} cannot be used (${name === 'Error' || detail.includes(name) ? '' : `${name}: `}${detail.split('\n')[0]?.slice(0, 300)})`,
  hint: `${ADVICE.get(name) ?? CONNECTION} A server keeps new backups in its own folder meanwhile, and sends them afterwards.`,
});

export const storeSlow = (url: string): Reason => storeUnavailable(url, 'Error', 'it has not answered yet');

export const storeForeign = (url: string): Reason => ({
  code: 'snapshot-store-foreign',
  message: `${url} holds the backups of a server with another secret, so this one neither reads nor writes there`,
  hint: `To bring that server back: quorate backup restore ${url} --key FILE --dir FOLDER. Otherwise use another prefix.`,
});

export const fetchingSnapshot = (url: string, id: string): Reason => ({
  code: 'snapshot-fetching',
  message: `the server is fetching snapshot ${id} from ${url}`,
  hint: 'Ask again.',
});

export const sendingSnapshot = (id: string): Reason => ({
  code: 'snapshot-sending',
  message: `snapshot ${id} is on the server's disk, and is being sent to the bucket`,
  hint: BY_ITSELF,
});

export const objectUnreadable = (what: string, why: string): Reason => ({
  code: 'object-unreadable',
  message: `${what} cannot be decrypted (${why})`,
  hint: 'It is damaged, or was written with other keys.',
});

export const keyUnreadable = (why: string): Reason => ({
  code: 'file-unreadable',
  message: `the file of the backup key ${why}`,
  hint: 'Give the backup.key that the server made, or a file from age-keygen whose public key was a --backup-recipient.',
});

export const serverBackupFailing = (why: string): Reason => ({
  code: 'server-backup-failing',
  message: `the server cannot back itself up: ${why}`,
  hint: 'It keeps trying. Until it succeeds, a restored server would lack the latest changes of clusters and access.',
});

export const backupsOfAnotherLog = (url: string, lastSeq: number): Reason => ({
  ...serverBackupFailing(`the newest backup in ${url} is of another event log, with ${entries(lastSeq)}`),
  hint: `To bring that log back, stop this server and run "quorate backup restore ${url}" into an empty folder. To keep this one, move the objects under server/ away.`,
});
