import { realpath, stat } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { type Bus, BusError } from '../../../shared/bus/bus.ts';
import { tail } from '../../../shared/bus/tail.ts';
import { QuorateError, type Reason, UsageError } from '../../../shared/contracts/errors.ts';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { type Entry, readEntry } from '../../../shared/contracts/log.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { Secret } from '../../../shared/pki/secret.ts';
import { readSecretText } from '../../../shared/pki/secret-file.ts';
import { systemClock } from '../../../shared/runtime/clock.ts';
import { ifExists, readText } from '../../../shared/runtime/files.ts';
import { systemRandom } from '../../../shared/runtime/random.ts';
import { interruption } from '../../../shared/runtime/signals.ts';
import { entries } from '../../../shared/runtime/words.ts';
import { connectBus } from '../../../shared/sdk/connect.ts';
import { listLocalServers } from '../../../shared/sdk/local-servers.ts';
import type { BusChoice } from '../../../shared/sdk/locate-bus.ts';
import { escapeControls, print, printJson, printWarnings } from '../../../shared/terminal/print.ts';
import { chooseServerBus } from './bus.ts';
import { FILES, type Manifest, readPassphrase, writeBackup } from './contents.ts';
import { readBackupLabel } from './envelope.ts';
import { refuseWhileRestoring } from './marker.ts';

interface SaveFlags extends BusChoice {
  dir?: string;
  secretFile?: string;
  passphraseFile?: string;
  json?: boolean;
}

const UNENCRYPTED: Reason = {
  code: 'backup-unencrypted',
  message: "this file holds the server's secret in the clear: whoever reads it controls every cluster",
  hint: 'Keep it as you would a private key, or save it with --passphrase-file.',
};

/** The room to leave for the header that a restore sends with each entry. */
const HEADER_BYTES = 256;

async function findServerFolder(): Promise<string> {
  const [only, ...others] = new Set((await listLocalServers()).flatMap(({ secured }) => secured?.dir ?? []));
  if (only !== undefined && others.length === 0) return only;
  throw new UsageError(
    only === undefined
      ? 'no running server was found'
      : `several servers run here: ${[only, ...others].join(', ')}`,
    "Pass --dir with the server's folder. A backup is saved on its machine, since the secret never leaves by the bus.",
  );
}

/** Returns the path to write the backup to. A symbolic link is followed, not replaced. */
async function resolveTarget(file: string): Promise<string> {
  if (file === '-') throw new UsageError('a backup is not written to stdout', 'Name a file.');
  const path = (await ifExists(realpath(file))) ?? resolve(file);
  if (!(await ifExists(stat(dirname(path))))?.isDirectory())
    throw new UsageError(`there is no folder ${dirname(path)}`);
  return path;
}

/**
 * Throws unless the file at `path` may be replaced. A cron job keeps saving after a lost server was replaced by a fresh
 * one, and must not overwrite the only good backup.
 */
async function checkTarget(path: string, { secret, lastSeq }: Manifest, encrypted: boolean): Promise<void> {
  const existing = await ifExists(stat(path));
  if (!existing || (existing.isFile() && existing.size === 0)) return;
  const label = existing.isFile() ? await readBackupLabel(path) : undefined;
  const refuse = (what: string) =>
    new QuorateError({
      code: 'file-in-the-way',
      message: `${path} ${what}`,
      hint: 'Save under another name, or move that file away. It was not changed.',
    });
  if (!label) throw refuse('exists, and is not a backup');
  if (!new Secret(secret).succeeds(label.secret))
    throw refuse('is the backup of a server with another secret');
  if (label.lastSeq > lastSeq)
    throw refuse(`holds ${entries(label.lastSeq)} of the log, and this server only ${lastSeq}`);
  if (label.encrypted && !encrypted) throw refuse('is encrypted, and no --passphrase-file was given');
}

/** Replaces a gap, or an invalid entry that could not be appended again, so that later entries keep their sequences. */
const placeholderEntry = (seq: number, subject = 'quorate.evt.gap'): Entry => ({
  seq,
  subject,
  body: 'null',
});

const needsPlaceholder = (entry: Entry): boolean =>
  (entry.body === '' || Buffer.byteLength(entry.body) > LIMITS.eventBytes - HEADER_BYTES) &&
  readEntry(entry).kind === 'junk';

/** Yields the log up to `lastSeq`, and waits out a short outage. */
export async function* readLogEntries(bus: Bus, lastSeq: number, signal: AbortSignal): AsyncGenerator<Entry> {
  const clock = systemClock;
  let [seq, movedAt] = [0, clock.now()];
  for await (const item of lastSeq > 0 ? tail(bus, { clock, random: systemRandom, signal }) : []) {
    if (item.kind === 'outage' && clock.now() - movedAt > TIMING.commandPatienceMs) throw item.error;
    if (item.kind === 'rewound' || (item.kind === 'opened' && item.lastSeq < lastSeq))
      throw new BusError('it lost entries meanwhile');
    if (item.kind !== 'entries') continue;
    for (const entry of item.entries) {
      while (++seq < entry.seq && seq <= lastSeq) yield placeholderEntry(seq);
      if (seq <= lastSeq) yield needsPlaceholder(entry) ? placeholderEntry(seq, entry.subject) : entry;
      if (seq >= lastSeq) return;
    }
    movedAt = clock.now();
  }
  signal.throwIfAborted();
}

export async function readServerFiles(dir: string): Promise<Manifest['files']> {
  return Object.fromEntries(
    await Promise.all(FILES.map(async (name) => [name, await readText(join(dir, name))])),
  );
}

export async function saveBackup(file: string, flags: SaveFlags): Promise<void> {
  const signal = interruption();
  const path = await resolveTarget(file);
  const passphrase = await readPassphrase(flags.passphraseFile);
  const dir = flags.dir ? resolve(flags.dir) : await findServerFolder();
  await refuseWhileRestoring(dir);
  const secret = await readSecretText(dir, flags.secretFile);
  if (secret === undefined)
    throw new UsageError(`no server has used ${dir}`, 'Pass the --dir of "quorate server".');

  const bus = await connectBus({ ...(await chooseServerBus(dir, flags)), signal });
  try {
    const lastSeq = await bus.log.lastSeq();
    const at = new Date().toISOString();
    const manifest = { at, lastSeq, secret, files: await readServerFiles(dir) };
    await checkTarget(path, manifest, passphrase !== undefined);
    await writeBackup(path, manifest, readLogEntries(bus, lastSeq, signal), passphrase);
    const warnings = passphrase === undefined ? [UNENCRYPTED] : [];
    printWarnings(warnings);
    if (flags.json)
      printJson({ ok: true, file: path, at, seq: lastSeq, encrypted: passphrase !== undefined, warnings });
    else print(escapeControls(`Saved the server in ${dir}, with ${entries(lastSeq)} of its log, to ${path}`));
  } catch (error) {
    if (!(error instanceof BusError)) throw error;
    throw new QuorateError(
      error.refusal ?? {
        code: 'unreachable',
        message: `the event log cannot be read (${error.message})`,
        hint: 'Check that "quorate server" runs. No backup was written or replaced.',
      },
    );
  } finally {
    await bus.close();
  }
}
