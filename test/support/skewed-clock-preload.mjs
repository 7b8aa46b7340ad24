// Load this with --import to shift a process's wall clock by CLOCK_SKEW_MS. The monotonic clock is left alone.
const skewMs = Number(process.env.CLOCK_SKEW_MS);
const TrueDate = Date;
const now = () => TrueDate.now() + skewMs;

globalThis.Date = new Proxy(TrueDate, {
  construct: (_, args, target) => Reflect.construct(TrueDate, args.length > 0 ? args : [now()], target),
  get: (_, key) => (key === 'now' ? now : TrueDate[key]),
});
