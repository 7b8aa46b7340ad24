import { access, constants, realpath } from 'node:fs/promises';
import { dirname } from 'node:path';
import { errnoCode, errorMessage, QuorateError } from '../../shared/contracts/errors.ts';
import type { Quorate } from '../../shared/sdk/client.ts';
import { locateBus } from '../../shared/sdk/locate-bus.ts';
import { rewriteCredentials } from '../../shared/sdk/renewed-credentials.ts';
import type { ClientFlags } from './flags.ts';

export const locateOwn = async (flags: ClientFlags) => (await locateBus(flags, 'operator'))();

const unwritable = (file: string) => (error: unknown) => {
  throw new QuorateError({
    code: 'file-unwritable',
    message: `${file} cannot be replaced (${errnoCode(error) ?? errorMessage(error)}), and it needs the credentials from the server's new secret`,
    hint: 'Keep the file in a folder that this user may write to.',
  });
};

/** Throws unless the caller's credentials file can be replaced. The server keeps `control-plane.json` current itself. */
export async function checkOwnWritable(flags: ClientFlags): Promise<void> {
  const { credentials, file } = await locateOwn(flags);
  if (file && credentials?.role === 'operator')
    await access(dirname(await realpath(file)), constants.W_OK).catch(unwritable(file));
}

/** Replaces the caller's credentials file if the server has a newer one for it. Returns whether it had. */
export async function renewOwnCredentials(
  quorate: Quorate,
  flags: ClientFlags,
  signal: AbortSignal,
): Promise<boolean> {
  const { credentials, file } = await locateOwn(flags);
  if (!file || !credentials?.role || credentials.role === 'server') return false;
  return quorate.secret.renew(
    credentials,
    (fresh) => rewriteCredentials(file, credentials, fresh).catch(unwritable(file)),
    { signal },
  );
}
