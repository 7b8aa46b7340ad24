import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import type { Grant } from '../../shared/contracts/access.ts';
import { StoredGrant } from '../../shared/contracts/later-grants.ts';
import { parseBody } from '../../shared/contracts/parse.ts';
import { FIRST_OPERATOR, type Grants } from '../../shared/domain/access/grants.ts';
import type { Secret } from '../../shared/pki/secret.ts';
import { readJson } from '../../shared/runtime/files.ts';
import { updateJson } from '../../shared/runtime/update-file.ts';
import { CREDENTIALS_FILES } from '../../shared/sdk/locate-bus.ts';
import { type BusAddress, buildCredentials } from './bus/accounts.ts';

const GrantsFile = z.object({ v: z.literal(1), grants: z.array(StoredGrant) });

const grantsPath = (dir: string) => join(dir, 'grants.json');

export const sortGrants = (grants: Grants): Grant[] =>
  [...grants.values()].sort((a, b) => (a.name < b.name ? -1 : 1));

/** Reads the server's copy of the grants. The bus needs them before the log can be read, and the log can be lost. */
export async function readGrants(dir: string): Promise<Map<string, Grant>> {
  const file = await readJson(grantsPath(dir), GrantsFile);
  return new Map(file?.grants.map((grant) => [grant.name, grant]));
}

/** Parses the text of a backup's grants file. A damaged one gives no grants, since the backup's log has them too. */
export function parseGrants(text = ''): Grant[] {
  const file = parseBody(GrantsFile, text, Infinity);
  return file.ok ? file.value.grants : [];
}

/** Saves the grants, and updates or removes the first operator's credentials file to match. */
export async function writeGrants(
  dir: string,
  grants: Grant[],
  secret: Secret,
  site: BusAddress,
): Promise<void> {
  await updateJson(grantsPath(dir), { v: 1, grants });
  const operator = grants.find(
    ({ name, role, revoked }) => name === FIRST_OPERATOR && role === 'operator' && !revoked,
  );
  const path = join(dir, CREDENTIALS_FILES.operator);
  await (operator ? updateJson(path, buildCredentials(secret, operator, site)) : rm(path, { force: true }));
}
