// The refusals of `quorate access readmit`.

import type { Reason } from '../contracts/errors.ts';
import type { ReasonCode } from './catalogue/index.ts';

const unchanged = (code: ReasonCode, message: string, hint: string): Reason => ({
  code,
  message,
  hint: `${hint} Nothing was changed.`,
});

const newFileCommand = (name: string, role: string): string =>
  `quorate access grant ${name} --role ${role} --rotate --out FILE`;

export const nameNotListed = (name: string): Reason =>
  unchanged(
    'unknown-grant',
    `the server has no record of ${name}, and has not seen its file`,
    'Check the name with "quorate access list". A name that is not listed stays out. To let it in, pass a copy of its credentials file as --file, or name it again once it is listed. It is listed when it tries to connect, unless it runs Quorate 0.1.0 or a stock NATS client.',
  );

export const fileEnded = (name: string, role: string): Reason =>
  unchanged(
    'credentials-refused',
    `this file of ${name} has been revoked, or another has taken its place`,
    `For one that works: ${newFileCommand(name, role)}.`,
  );

export const hasAccessAlready = (name: string): Reason =>
  unchanged('not-held', `${name} has access, and is not held`, `To end it: quorate access revoke ${name}.`);

export const namedAndExcepted = (name: string): Reason =>
  unchanged('invalid-request', `${name} is both named and excepted`, 'Leave one out.');

export const revokedNotHeld = (name: string, role: string): Reason =>
  unchanged('not-held', `${name} is revoked`, `For a new file: ${newFileCommand(name, role)}.`);

export const filesContested = (name: string, role: string): Reason =>
  unchanged(
    'access-held',
    `${name} has two files, and the server cannot tell which is the later`,
    `Pass a copy of the right one as --file, or make a new one: ${newFileCommand(name, role)}.`,
  );
