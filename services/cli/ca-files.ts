import { stat } from 'node:fs/promises';
import type { Command } from 'commander';
import { errorMessage, UsageError } from '../../shared/contracts/errors.ts';
import { type CaChoice, PKI_LIMITS } from '../../shared/contracts/pki.ts';
import { readText } from '../../shared/runtime/files.ts';
import { caLifetime, path, paths } from './flags.ts';

export interface CaFlags {
  caCert?: string;
  caKey?: string;
  /** This is false after `--no-trust-ca`. */
  trustCa?: string[] | false;
  caTtl?: number;
}

/** Adds the flags with which `form` and `cert rotate-ca` choose the CAs. */
export const withCaOptions = (command: Command): Command =>
  command
    .option(
      '--ca-cert <file>',
      'a CA of your own that is to sign for the client port, in PEM, with its issuers if it has any',
      path,
    )
    .option('--ca-key <file>', "that CA's private key, which the server stores encrypted", path)
    .option(
      '--trust-ca <file>',
      'another CA whose certificates the client port accepts; may be repeated',
      (file, earlier) => paths(file, earlier || undefined),
      undefined as CaFlags['trustCa'],
    )
    .option(
      '--ca-ttl <duration>',
      'how long the CAs that Quorate makes last (default: 3650d, or as long as the last ones)',
      caLifetime,
    );

export async function readPem(flag: string, file: string): Promise<string> {
  const cannotRead = (error: unknown) => {
    throw new UsageError(`${flag} ${file} cannot be read: ${errorMessage(error)}`, 'Nothing was changed.');
  };
  // UTF-16 takes two bytes for each character.
  if ((await stat(file).catch(cannotRead)).size > 2 * PKI_LIMITS.pemChars)
    throw new UsageError(
      `${flag} ${file} is larger than ${PKI_LIMITS.pemChars} characters`,
      'Give a file with only the CAs that this cluster needs.',
    );
  return (await readText(file).catch(cannotRead)) ?? '';
}

/** Reads the files that the flags name. The server checks what is in them. */
export async function readCaFiles({ caCert, caKey, trustCa, caTtl }: CaFlags): Promise<CaChoice> {
  if ((caCert === undefined) !== (caKey === undefined))
    throw new UsageError(
      '--ca-cert and --ca-key must be given together',
      'To accept the certificates of a CA without its key, use --trust-ca.',
    );
  const trusted = await Promise.all((trustCa || []).map((file) => readPem('--trust-ca', file)));
  const blank = trusted.findIndex((text) => !/-----BEGIN (TRUSTED )?CERTIFICATE-----/.test(text));
  if (trustCa && blank >= 0)
    throw new UsageError(
      `--trust-ca ${trustCa[blank]} holds no certificate in PEM`,
      'To convert one from DER: openssl x509 -inform der -in FILE',
    );
  return {
    caCert: caCert && (await readPem('--ca-cert', caCert)),
    caKey: caKey && (await readPem('--ca-key', caKey)),
    trustCa: trusted.join('\n') || undefined,
    caTtlMs: caTtl,
  };
}
