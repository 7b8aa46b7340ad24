// Loaded into a process with --import, shifts its wall clock by the milliseconds in the file CLOCK_SKEW_FILE, which may
// change while it runs. Its steady clock is left alone.
import { readFileSync } from 'node:fs';

const TrueDate = Date;
const now = () => TrueDate.now() + Number(readFileSync(process.env.CLOCK_SKEW_FILE, 'utf8'));

globalThis.Date = new Proxy(TrueDate, {
  construct: (_, args, target) => Reflect.construct(TrueDate, args.length > 0 ? args : [now()], target),
  get: (_, key) => (key === 'now' ? now : TrueDate[key]),
});
