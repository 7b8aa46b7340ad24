// The names of a server's backups in its bucket. A serial comes first, so that no clock decides which is the newest.

import type { Manifest } from './contents.ts';

export const BACKUPS = 'server/';
/** Besides the newest few, the last backup of each of some days stays, in case a fault is noticed late. */
const KEPT = { newest: 10, days: 30 };
const NAME = /^server\/(\d{10})-(\d{8})T\d{6}Z-([0-9a-f]{8})-(\d+)\.backup\b/;

interface StoredBackup {
  key: string;
  serial: number;
  day: string;
  /** This tells one event log from another. */
  log: string;
  lastSeq: number;
}

/** Returns the backups among some keys, newest first. */
export const parseBackupNames = (keys: string[]): StoredBackup[] =>
  keys
    .flatMap((key) => {
      const [, serial, day, log = '', lastSeq] = NAME.exec(key) ?? [];
      return day === undefined ? [] : { key, serial: Number(serial), day, log, lastSeq: Number(lastSeq) };
    })
    .sort((a, b) => b.serial - a.serial || b.lastSeq - a.lastSeq);

export function nameBackup(
  [newest]: StoredBackup[],
  { at, log, lastSeq }: Pick<Manifest, 'at' | 'lastSeq'> & { log: string },
): string {
  const serial = `${(newest?.serial ?? 0) + 1}`.padStart(10, '0');
  return `${BACKUPS}${serial}-${at.replace(/[-:]|\.\d+/g, '')}-${log}-${lastSeq}.backup`;
}

export function selectExpiredBackups(stored: StoredBackup[]): StoredBackup[] {
  const dailies = stored.filter(({ day }, index) => day !== stored[index - 1]?.day).slice(0, KEPT.days);
  return stored.slice(KEPT.newest).filter((backup) => !dailies.includes(backup));
}
