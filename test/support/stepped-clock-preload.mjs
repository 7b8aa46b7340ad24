// Load this with --import to shift a process's wall clock by the milliseconds in the file CLOCK_SKEW_FILE. The file is
// read at every use of the clock. The monotonic clock is left alone.
import { readFileSync } from 'node:fs';

const TrueDate = Date;
const now = () => TrueDate.now() + Number(readFileSync(process.env.CLOCK_SKEW_FILE, 'utf8'));

globalThis.Date = new Proxy(TrueDate, {
  construct: (_, args, target) => Reflect.construct(TrueDate, args.length > 0 ? args : [now()], target),
  get: (_, key) => (key === 'now' ? now : TrueDate[key]),
});
