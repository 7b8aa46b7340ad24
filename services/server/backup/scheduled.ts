import { createHash } from 'node:crypto';
import { type Bus, BusError } from '../../../shared/bus/bus.ts';
import { errorMessage, hasCode, QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import type { Secret } from '../../../shared/pki/secret.ts';
import { backupsOfAnotherLog, serverBackupFailing } from '../../../shared/reasons/bucket.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import type { EncryptedBucket } from '../../controller/snapshots/stores/bucket/bucket.ts';
import { encodeBackup, type Manifest } from './contents.ts';
import { readLogEntries, readServerFiles } from './save.ts';
import { BACKUPS, nameBackup, parseBackupNames, selectExpiredBackups } from './stored.ts';

/** A backup holds the whole log, so the pause after one grows with the log, to about ten times what saving it takes. */
const PAUSE = { leastMs: 2000, afterFailureMs: 10_000, perEntryMs: 0.3, mostMs: 5 * 60_000 };
/** Even an unchanged server is saved this often, so that the newest backup is encrypted for the current keys. */
const REFRESH_MS = 24 * 60 * 60_000;

interface Options {
  dir: string;
  secret(): Secret;
  bus: Bus;
  bucket: EncryptedBucket;
}

/** Saves the server to its bucket whenever its log, its secret or its grants have changed. */
export class ScheduledBackup {
  /** An outage of the bus is reported elsewhere, so it is not among these. */
  warnings: Reason[] = [];
  readonly #options: Options;
  readonly #runtime: Runtime;
  #saved: { lastSeq: number; filesHash: string; at: number } | undefined;

  constructor(options: Options, runtime: Runtime) {
    this.#options = options;
    this.#runtime = runtime;
  }

  async run(): Promise<void> {
    const { clock, log, signal } = this.#runtime;
    while (!signal.aborted) {
      const before = this.#saved;
      try {
        if (!this.#options.bucket.failure) {
          await this.#saveIfChanged();
          this.warnings = [];
        }
      } catch (error) {
        const failure = hasCode(error, 'server-backup-failing')
          ? error.toJSON()
          : serverBackupFailing(errorMessage(error));
        const reason = signal.aborted || error instanceof BusError ? undefined : failure;
        if (reason && this.warnings.length === 0)
          log.warn({ code: reason.code, hint: reason.hint }, reason.message);
        this.warnings = reason ? [reason] : [];
      }
      const isIdle = this.#saved === before && this.warnings.length === 0;
      const entries = isIdle ? 0 : (this.#saved?.lastSeq ?? 0);
      const leastMs = this.warnings.length > 0 ? PAUSE.afterFailureMs : PAUSE.leastMs;
      await sleep(clock, Math.min(PAUSE.mostMs, leastMs + entries * PAUSE.perEntryMs), signal);
    }
  }

  async #saveIfChanged(): Promise<void> {
    const { dir, secret, bus, bucket } = this.#options;
    const { clock, log, signal } = this.#runtime;
    const lastSeq = await bus.log.lastSeq();
    const manifest: Manifest = {
      at: clock.wall().toISOString(),
      lastSeq,
      secret: secret().reveal(),
      files: await readServerFiles(dir),
    };
    const filesHash = createHash('sha256')
      .update(JSON.stringify([manifest.secret, manifest.files]))
      .digest('hex');
    const saved = this.#saved;
    const areFilesSaved = saved?.filesHash === filesHash && clock.now() - saved.at < REFRESH_MS;
    if (areFilesSaved && saved.lastSeq === lastSeq) return;

    const stored = parseBackupNames((await bucket.list(BACKUPS)).map(({ key }) => key));
    // Events have random ids, so the first one identifies a log.
    const first = await bus.log.get({ seq: 1 });
    if (!first) return;
    const logId = createHash('sha256').update(first.body).digest('hex').slice(0, 8);
    if (stored[0] && stored[0].log !== logId)
      throw new QuorateError(backupsOfAnotherLog(bucket.url, stored[0].lastSeq));
    // Another server may have saved the same log already.
    if (!areFilesSaved || stored[0]?.lastSeq !== lastSeq) {
      const key = nameBackup(stored, { ...manifest, log: logId });
      await bucket.putStream(key, encodeBackup(manifest, readLogEntries(bus, lastSeq, signal)), 0);
      log[saved ? 'debug' : 'info'](`saved the server to ${bucket.url}/${key}.age`);
      for (const expired of selectExpiredBackups(stored)) await bucket.delete(expired.key);
    }
    this.#saved = { lastSeq, filesHash, at: areFilesSaved ? saved.at : clock.now() };
  }
}
