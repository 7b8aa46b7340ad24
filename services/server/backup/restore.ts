import { once } from 'node:events';
import { lchown, readdir, rm, stat } from 'node:fs/promises';
import { type AddressInfo, createServer } from 'node:net';
import { dirname, join, resolve } from 'node:path';
import pino from 'pino';
import { provide } from '../../../shared/binaries/index.ts';
import { BusError } from '../../../shared/bus/bus.ts';
import { NatsBus } from '../../../shared/bus/nats/bus.ts';
import { Credentials } from '../../../shared/contracts/access.ts';
import type { BucketUrl } from '../../../shared/contracts/bucket.ts';
import { hasCode, QuorateError, type Reason, UsageError } from '../../../shared/contracts/errors.ts';
import { DEFAULT_LISTEN } from '../../../shared/contracts/listen.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { heldNames } from '../../../shared/domain/access/holds.ts';
import { readSecret, Secret } from '../../../shared/pki/secret.ts';
import { openServerSecret } from '../../../shared/pki/secret-file.ts';
import { READMIT_HINT } from '../../../shared/reasons/access.ts';
import { createFile, ifExists, makeFolder, syncFolder, writeJson } from '../../../shared/runtime/files.ts';
import { interruption } from '../../../shared/runtime/signals.ts';
import { entries, listSome } from '../../../shared/runtime/words.ts';
import { connectBus } from '../../../shared/sdk/connect.ts';
import { type BusChoice, CREDENTIALS_FILES } from '../../../shared/sdk/locate-bus.ts';
import {
  escapeControls,
  print,
  printJson,
  printToStderr,
  printWarnings,
  shellQuote,
} from '../../../shared/terminal/print.ts';
import { accountsConfig, serverLogin } from '../../access/bus/accounts.ts';
import { onlySecret, ROTATION_FILE } from '../../access/secret/store.ts';
import { ControlPlane } from '../control-plane.ts';
import { chooseServerBus } from './bus.ts';
import { type Backup, openBackup, readPassphrase } from './contents.ts';
import { MARKER, readRestoreMarker, unfinishedRestore } from './marker.ts';
import { holdGrants, mergeWithLog, readSavedGrants, writeRestoredGrants } from './restore-grants.ts';
import { matchExistingLog, refillLog, refuseAgents } from './restore-log.ts';

interface RestoreFlags extends BusChoice {
  dir: string;
  secretFile?: string;
  passphraseFile?: string;
  key?: string;
  natsBin?: string;
  json?: boolean;
}

/** A folder counts as empty despite these: a volume's own files, old snapshots, and leftovers of a killed restore. */
const IGNORED_FILES = /^(lost\+found$|snapshots$|backup\.key$|lock($|\.)|restoring\.json\.draft$)/;

/** Throws if the folder holds anything but an unfinished restore of this backup, or the backup's secret. */
async function checkFolder(dir: string, secretFile: string, backup: Backup): Promise<void> {
  const begun = await readRestoreMarker(dir);
  if (begun && begun.checksum !== backup.checksum) throw unfinishedRestore(dir, begun.file);
  const found = ((await ifExists(readdir(dir))) ?? []).find(
    (name) => !IGNORED_FILES.test(name) && join(dir, name) !== secretFile,
  );
  if (!begun && found !== undefined) {
    throw new QuorateError({
      code: 'file-in-the-way',
      message: `${dir} is not empty: it holds ${found}`,
      hint: 'Restore into a new folder, or move this one away. Nothing was changed.',
    });
  }
  const present = await readSecret(secretFile);
  // A secret that has replaced the backup's is the one that the hosts and the clusters depend on by now.
  if (present && !present.succeeds(new Secret(backup.secret).id)) {
    throw new QuorateError({
      code: 'wrong-secret',
      message: `${secretFile} holds another secret than the backup`,
      hint: 'Name a --secret-file that does not exist yet. Nothing was changed.',
    });
  }
}

/** Existing files are kept, since `access config` may have prepared them for another bus between two attempts. */
async function restoreFiles(dir: string, secretFile: string, backup: Backup): Promise<Secret> {
  await makeFolder(dirname(secretFile));
  if (!(await readSecret(secretFile))) await createFile(secretFile, `${backup.secret}\n`);
  // The saved grants and the saved operator's file are not copied, since they may have been revoked after the backup.
  for (const name of ['bus-ca.pem', ROTATION_FILE, CREDENTIALS_FILES.server] as const) {
    const text = backup.files[name];
    if (text !== undefined) await createFile(join(dir, name), text);
  }
  return openServerSecret(dir, secretFile);
}

async function findFreePort(): Promise<number> {
  const server = createServer().listen(0, DEFAULT_LISTEN.address);
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** Starts the folder's own nats-server on a port that no agent knows, and with no account for any agent. */
async function startPrivateBus(
  services: ControlPlane,
  dir: string,
  secret: Secret,
  binary: string,
): Promise<NatsBus> {
  const listen = { address: DEFAULT_LISTEN.address, port: await findFreePort() };
  const { url } = await services.startBus(binary, dir, listen, accountsConfig(onlySecret(secret), []));
  const credentials: Credentials = { v: 1, role: 'server', ...serverLogin(secret) };
  return NatsBus.connect({ locate: async () => ({ url, credentials }), name: 'quorate restore' });
}

async function joinBus(dir: string, flags: RestoreFlags, signal: AbortSignal): Promise<NatsBus> {
  return connectBus({ ...(await chooseServerBus(dir, flags)), signal }).catch((error) => {
    if (!(error instanceof QuorateError)) throw error;
    const hint = `${error.hint} The folder is ready for "quorate access config --dir ${shellQuote(dir)}". Restore again once the bus lets it in.`;
    throw new QuorateError({ ...error.toJSON(), hint });
  });
}

/** Whether the saved server used Quorate's accounts on a NATS server that the user runs. */
function usedOutsideAccounts({ files }: Backup): boolean {
  const credentials = parseBody(Credentials, files[CREDENTIALS_FILES.server] ?? '', Infinity);
  return credentials.ok && !credentials.value.managed;
}

/** Returns the last sequence of the restored log, whether the bus still had that log, and the names that are held. */
async function restore(
  services: ControlPlane,
  path: string,
  backup: Backup,
  dir: string,
  flags: RestoreFlags,
): Promise<{ seq: number; outlived: boolean; held: string[] }> {
  const signal = services.ending;
  const secretFile = resolve(flags.secretFile ?? join(dir, 'secret'));
  // The folder is checked before it is created, and again once it is locked.
  await checkFolder(dir, secretFile, backup);
  const outside = Boolean(flags.nats || flags.credentials) || usedOutsideAccounts(backup);
  const binary = outside
    ? undefined
    : (flags.natsBin ??
      (await provide(['nats-server'], { onProgress: printToStderr, signal }))['nats-server']);
  await services.claimFolder(dir);
  await checkFolder(dir, secretFile, backup);
  await writeJson(join(dir, MARKER), { v: 1, file: path, checksum: backup.checksum });

  const secret = await restoreFiles(dir, secretFile, backup);
  const saved = await readSavedGrants(backup);
  // An open bus has no grants.
  const held = saved.size > 0 ? await holdGrants(dir, saved) : saved;
  if (saved.size > 0) await writeRestoredGrants(dir, backup, secret, held);
  const bus = await (binary ? startPrivateBus(services, dir, secret, binary) : joinBus(dir, flags, signal));
  try {
    const existingSeq = await matchExistingLog(bus, backup);
    const whole = existingSeq >= backup.lastSeq;
    // A log that outlived its server has every revocation, so no access needs to be held.
    const outlived = outside && whole && (existingSeq === 0 || !(await bus.log.isBeingRestored()));
    if (!whole && outside) await refuseAgents(bus, signal);
    if (!whole) await refillLog(bus, backup, existingSeq, signal);
    const grants =
      saved.size > 0 ? await mergeWithLog(services, bus, outlived ? saved : held, !outlived) : held;
    if (saved.size > 0) await writeRestoredGrants(dir, backup, secret, grants);
    if (!outlived && backup.lastSeq > 0) await bus.log.setBeingRestored(false);
    return { seq: outlived ? existingSeq : backup.lastSeq, outlived, held: heldNames(grants.values()) };
  } finally {
    await bus.close();
  }
}

/** When run as root, gives the files to the folder's owner, since the server could not open them otherwise. */
async function giveToOwner(dir: string, secretFile: string | undefined): Promise<void> {
  const { uid, gid } = await stat(dir);
  if (process.geteuid?.() !== 0 || uid === 0) return;
  const inside = (await readdir(dir, { recursive: true })).map((name) => join(dir, name));
  for (const path of [...inside, ...(secretFile ? [secretFile] : [])]) await lchown(path, uid, gid);
}

function explainRestoreError(error: unknown): unknown {
  const hint = 'Run the same command again: it goes on where it stopped.';
  if (hasCode(error, 'interrupted')) return new QuorateError({ ...error.toJSON(), hint });
  if (!(error instanceof BusError)) return error;
  const message = `the event log cannot be put back (${error.message})`;
  return new QuorateError({
    code: 'log-unavailable',
    message,
    hint: `Check that JetStream is on and has room, and that these are a server's credentials. ${hint}`,
  });
}

function restoredAsOfWarning(at: string, held: string[]): Reason {
  const [message, hint] = [
    `the server knows nothing after ${at}`,
    '"quorate doctor" names the clusters that have changed.',
  ];
  if (held.length === 0) return { code: 'restored-as-of', message, hint };
  return {
    code: 'restored-as-of',
    message: `${message}, not even who was revoked, so access is held for ${listSome(held)}`,
    hint: `Start the server, and use the new ${CREDENTIALS_FILES.operator} in its folder. ${READMIT_HINT} ${hint}`,
  };
}

async function openSource(
  source: string | BucketUrl,
  { key, passphraseFile }: RestoreFlags,
  signal: AbortSignal,
) {
  if (typeof source === 'string') {
    if (key !== undefined)
      throw new UsageError(
        '--key is for a backup in a bucket',
        'Decrypt a downloaded file first: age -d -i KEY -o FILE FILE.age',
      );
    const path = resolve(source);
    return {
      path,
      backup: await openBackup(path, await readPassphrase(passphraseFile)),
      restoreKeys: undefined,
    };
  }
  if (key === undefined || passphraseFile !== undefined)
    throw new UsageError(
      'a backup in a bucket needs --key, and no --passphrase-file',
      "Name the lost server's backup.key.",
    );
  const { openFromBucket } = await import('./from-bucket.ts');
  return { path: source.url, ...(await openFromBucket(source, key, signal)) };
}

export async function restoreBackup(source: string | BucketUrl, flags: RestoreFlags): Promise<void> {
  const [dir, signal] = [resolve(flags.dir), interruption()];
  const { path, backup, restoreKeys } = await openSource(source, flags, signal);
  const services = new ControlPlane(pino({ level: 'silent' }), signal);
  // nats-server flushes its store as it stops, so the marker is removed only after that.
  const { seq, outlived, held } = await restore(services, path, backup, dir, flags)
    .catch((error) => Promise.reject(explainRestoreError(error)))
    .finally(() => Promise.all([services.stop(), backup.close()]));
  await restoreKeys?.(dir);
  await giveToOwner(dir, flags.secretFile);
  await rm(join(dir, MARKER));
  await syncFolder(dir);

  const warnings = outlived ? [] : [restoredAsOfWarning(backup.at, held)];
  printWarnings(warnings);
  if (flags.json) printJson({ ok: true, dir, at: backup.at, seq, held, warnings });
  else {
    const log = seq > backup.lastSeq ? 'the newer log that the bus has' : `${entries(seq)} of its log`;
    print(
      escapeControls(
        `Restored the server into ${dir}, with ${log}. Start "quorate server${restoreKeys ? ` --snapshot-store ${path}` : ''}" there, at its old address${restoreKeys ? ' if any host is left' : ''}.`,
      ),
    );
  }
}
