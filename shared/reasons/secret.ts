import type { Reason } from '../contracts/errors.ts';
import { BY_ITSELF, listSome } from '../runtime/words.ts';

const waiting = (message: string, hint: string): Reason => ({
  code: 'secret-rotation-waiting',
  message,
  hint,
});

export const serversBehind = (count: number, failures: string[], newSecret: string | undefined): Reason =>
  waiting(
    `${count === 1 ? 'a server has' : `${count} servers have`} yet to apply this phase${failures.length > 0 ? `: ${failures.join('; ')}` : ''}`,
    `Every server and every NATS node must run.${newSecret ? ` Copy ${newSecret} over the secret of each other server.` : ''}`,
  );

export const LISTENING_FOR_SERVERS = waiting('the server listens for other servers on its bus', BY_ITSELF);

export const hostsBehind = (hosts: string[]): Reason =>
  waiting(
    `no agent on ${listSome(hosts)} has stored its new credentials yet`,
    'An agent does that as soon as it reaches the bus, unless it needs an upgrade. If a host is gone for good, revoke it. To go on without them: quorate secret rotate --force',
  );

export const appsBehind = (names: string[]): Reason =>
  waiting(
    `${listSome(names)} ${names.length === 1 ? 'has' : 'have'} not fetched new credentials yet`,
    'An app does that when it next runs "quorate cert issue" or "quorate secret renew" with its file. To go on without them: quorate secret rotate --force',
  );

export const clustersQueued = (clusters: string[]): Reason =>
  waiting(`${listSome(clusters)} will get new CAs next`, BY_ITSELF);

export const credentialsReplaced = (names: string[]): Reason => ({
  code: 'credentials-replaced',
  message: `the credentials files of ${listSome(names)} do not work under the new secret`,
  hint: 'Make a new token in place of each join token, and give each other name a new file: quorate access grant NAME --role ROLE --rotate --out FILE',
});

export const BUS_NOT_CONFIGURED: Reason = {
  code: 'secret-not-rotatable',
  message: 'Quorate does not configure this bus, and so cannot change its passwords step by step',
  hint: 'The secret can be rotated on a server\'s own bus, and on one that "quorate access config --out" has set up.',
};

export const secretFileUnwritable = (path: string, why: string): Reason => ({
  code: 'secret-not-rotatable',
  message: `the server cannot replace ${path} (${why})`,
  hint: 'Move the secret to a folder that the server may write to, such as its --dir. Nothing was changed.',
});

export const SECRET_IN_USE: Reason = {
  code: 'cannot-cancel',
  message: 'the new secret is in use already, so its rotation can no longer be called off',
  hint: 'Let it finish. "quorate secret status" says what it waits for.',
};

export const keptUnderOldSecret = (what: string, clusters: string[], hint: string): Reason => ({
  code: 'old-secret-opens',
  message: `with the old secret and a copy of the log, anyone can still read ${what} of ${listSome(clusters)}`,
  hint: `If that secret has leaked, ${hint}`,
});

export const ROTATION_UNRECORDED: Reason = {
  code: 'secret-rotation-unrecorded',
  message:
    'the secret is from a rotation that this server has no record of, so the old secret is in use again',
  hint: 'This happens when a backup is restored during a rotation. Finish it: quorate secret rotate --force',
};
