// Load this with --import to shift a process's wall clock by the milliseconds in the file CLOCK_SKEW_FILE. The file is
// read again at most every 100 ms. The monotonic clock is left alone.
import { readFileSync } from 'node:fs';

const LOOK_EVERY_MS = 100;
const TrueDate = Date;
let skewMs = 0;
let lookedAt = -Infinity;

function now() {
  if (performance.now() - lookedAt >= LOOK_EVERY_MS) {
    lookedAt = performance.now();
    skewMs = Number(readFileSync(process.env.CLOCK_SKEW_FILE, 'utf8'));
  }
  return TrueDate.now() + skewMs;
}

globalThis.Date = new Proxy(TrueDate, {
  construct: (_, args, target) => Reflect.construct(TrueDate, args.length > 0 ? args : [now()], target),
  get: (_, key) => (key === 'now' ? now : TrueDate[key]),
});
