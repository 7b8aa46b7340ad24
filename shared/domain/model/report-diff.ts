/** These fields change all the time, so they cause no report and are sent with the next heartbeat. */
const VOLATILE_FIELDS = new Set([
  'number',
  'wallMs',
  'ageMs',
  'contactAgeMs',
  'raftIndex',
  'appliedIndex',
  'progress',
  'roundTripMs',
  'dbBytes',
  'dbBytesInUse',
  'revision',
]);
/**
 * Each of a peer's first few failed probes is reported, which shows that this host was alive when the peer fell silent.
 */
const FAILURES_REPORTED = 4;

/** Whether two reports, or two parts of them, differ in something that is worth sending at once. */
export function differs(a: unknown, b: unknown): boolean {
  if (a === b) return false;
  if (!isObject(a) || !isObject(b)) return true;
  if (Array.isArray(a) && Array.isArray(b))
    return a.length !== b.length || a.some((item, index) => differs(item, b[index]));
  for (const key in a) {
    const [was, is] = [a[key], b[key]];
    if (was === is || VOLATILE_FIELDS.has(key)) continue;
    const old = key === 'failures' && Math.min(Number(was), Number(is)) >= FAILURES_REPORTED;
    if (!old && differs(was, is)) return true;
  }
  for (const key in b)
    if (a[key] === undefined && b[key] !== undefined && !VOLATILE_FIELDS.has(key)) return true;
  return false;
}

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null;
