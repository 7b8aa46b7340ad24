import { join } from 'node:path';
import { BusError } from '../../../shared/bus/bus.ts';
import type { NatsBus } from '../../../shared/bus/nats/bus.ts';
import { Credentials, type Grant } from '../../../shared/contracts/access.ts';
import { CONTROLLER_NAME } from '../../../shared/contracts/events.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { type Grants, supersedes } from '../../../shared/domain/access/grants.ts';
import { afterRestore } from '../../../shared/domain/access/holds.ts';
import { GrantReader } from '../../../shared/domain/access/log.ts';
import type { Secret } from '../../../shared/pki/secret.ts';
import { readText } from '../../../shared/runtime/files.ts';
import { systemRandom } from '../../../shared/runtime/random.ts';
import { CREDENTIALS_FILES } from '../../../shared/sdk/locate-bus.ts';
import { parseGrants, readGrants, sortGrants, writeGrants } from '../../access/folder.ts';
import { GrantStore } from '../../access/grant-store.ts';
import type { ControlPlane } from '../control-plane.ts';
import type { Backup } from './contents.ts';

/** Reads the grants as of the backup, from its log and from its copy of `grants.json`. */
export async function readSavedGrants(backup: Backup): Promise<Grants> {
  const grants = new Map<string, Grant>();
  const keepIfNewer = (grant: Grant) =>
    supersedes(grant, grants.get(grant.name)) && grants.set(grant.name, grant);
  for (const grant of parseGrants(backup.files['grants.json'])) keepIfNewer(grant);
  const reader = new GrantReader();
  for await (const entry of backup.entries()) {
    const grant = reader.read(entry);
    if (grant) keepIfNewer(grant);
  }
  return grants;
}

/** Writes the list of grants and the operator's file, for the bus that the folder's credentials name. */
export async function writeRestoredGrants(
  dir: string,
  backup: Backup,
  secret: Secret,
  grants: Grants,
): Promise<void> {
  const text =
    (await readText(join(dir, CREDENTIALS_FILES.server))) ?? backup.files[CREDENTIALS_FILES.operator];
  const credentials = parseBody(Credentials, text ?? '', Infinity);
  await writeGrants(dir, sortGrants(grants), secret, credentials.ok ? credentials.value : {});
}

/** Puts the saved grants on hold. Grants that an earlier attempt wrote are kept, since a bus may already use them. */
export async function holdGrants(dir: string, saved: Grants): Promise<Grants> {
  const grants = afterRestore(saved, () => ({
    id: systemRandom.id(),
    at: new Date().toISOString(),
    by: CONTROLLER_NAME,
  }));
  for (const written of (await readGrants(dir)).values())
    if (written.number >= (grants.get(written.name)?.number ?? 0)) grants.set(written.name, written);
  return grants;
}

/** Merges grants with those in the bus's log. With `record`, it also appends those that the log lacks. */
export async function mergeWithLog(
  services: ControlPlane,
  bus: NatsBus,
  grants: Grants,
  record: boolean,
): Promise<Grants> {
  const { store } = await services.start({}, (runtime) => {
    const store = new GrantStore(bus, grants, runtime);
    return { store, stopped: store.run() };
  });
  const read = await store.changed.until(() => store.current, TIMING.reconfigureMs, services.ending);
  services.ending.throwIfAborted();
  if (!read) throw new BusError('its grants cannot be read');
  while (record && store.unlogged.length > 0) await store.recordAll(store.unlogged);
  return store.grants;
}
