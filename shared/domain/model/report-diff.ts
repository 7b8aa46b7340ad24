/** These move all the time, and ride along with the heartbeat. */
const RESTLESS = new Set([
  'number',
  'wallMs',
  'ageMs',
  'contactAgeMs',
  'raftIndex',
  'dbBytes',
  'dbBytesInUse',
  'revision',
]);
/** A peer's first few failures are each reported, which shows that this host was alive when that one fell silent. */
const FAILURES_REPORTED = 4;

/** Whether two parts of a report differ in something that is news. */
export function differs(a: unknown, b: unknown): boolean {
  if (a === b) return false;
  if (!isObject(a) || !isObject(b)) return true;
  if (Array.isArray(a) && Array.isArray(b))
    return a.length !== b.length || a.some((item, index) => differs(item, b[index]));
  for (const key in a) {
    const [was, is] = [a[key], b[key]];
    if (was === is || RESTLESS.has(key)) continue;
    const old = key === 'failures' && Math.min(Number(was), Number(is)) >= FAILURES_REPORTED;
    if (!old && differs(was, is)) return true;
  }
  for (const key in b) if (a[key] === undefined && b[key] !== undefined && !RESTLESS.has(key)) return true;
  return false;
}

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null;
