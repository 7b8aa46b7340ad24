const DAY_MS = 86_400_000;

const UNITS = [
  { name: 'd', ms: DAY_MS, spelling: /^(d|days?)$/ },
  { name: 'h', ms: 3_600_000, spelling: /^(h|hrs?|hours?)$/ },
  { name: 'm', ms: 60_000, spelling: /^(m|mins?|minutes?)$/ },
  { name: 's', ms: 1000, spelling: /^(s|secs?|seconds?)$/ },
  { name: 'ms', ms: 1, spelling: /^ms$/ },
];

/** These units are accepted as input, but are written as days. */
const LONG_UNITS = [
  { ms: 365 * DAY_MS, spelling: /^(y|yrs?|years?)$/ },
  { ms: 7 * DAY_MS, spelling: /^(w|weeks?)$/ },
];

/** Parses `90s`, `1h30m` or `2 days` to milliseconds. A bare number is rejected, since its unit would be unclear. */
export function parseDuration(text: string): number | undefined {
  // A capital M is rejected, since it could mean months.
  if (text.length > 64 || /M\b/.test(text) || !/^(\d+(\.\d+)? ?[a-z]+ ?)+$/i.test(text)) return undefined;
  let total = 0;
  for (const [, amount, name = ''] of text.toLowerCase().matchAll(/([\d.]+) ?([a-z]+)/g)) {
    const unit = [...UNITS, ...LONG_UNITS].find(({ spelling }) => spelling.test(name));
    if (!unit) return undefined;
    total += Number(amount) * unit.ms;
  }
  return Math.round(total);
}

/** Formats a duration in the largest unit that divides it exactly, and 0 as `off`. */
export function formatDuration(ms: number): string {
  const unit = UNITS.find((it) => ms % it.ms === 0);
  return unit && ms > 0 ? `${ms / unit.ms}${unit.name}` : 'off';
}
