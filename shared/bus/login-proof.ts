import { createHash } from 'node:crypto';
import { LIMITS } from '../contracts/limits.ts';

// A bus tells the control plane the name of each connection that it refuses, but not the password. A client therefore
// puts a proof of its password into that name. From the proof, a server that has lost its grants learns which
// credentials file the client has.

const PROOF_PATTERN = new RegExp(` proof=(\\S{1,${LIMITS.proofChars}})$`);

/** Joins the password's public prefix, which identifies the credentials file, to a hash of the whole password. */
export function computeProof(password: string): string {
  const hash = createHash('sha256').update(`quorate login proof ${password}`).digest('hex');
  return `${password.slice(0, password.lastIndexOf('.') + 1)}${hash.slice(0, 32)}`;
}

export const nameWithProof = (name: string, password: string): string =>
  `${name} proof=${computeProof(password)}`;

export const parseProof = (name: string): string | undefined => PROOF_PATTERN.exec(name)?.[1];
