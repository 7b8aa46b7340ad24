// etcd reads its flags with Go's flag package, whose syntax is not JavaScript's. Each function here returns undefined
// for a text that Go refuses.

const INT64_LIMIT = 2n ** 63n;

/** An underscore may stand between digits, or between a base's prefix and the first digit. A leading zero means octal. */
const INTEGER = /^([+-]?)(0x(?:_?[\da-f])+|0b(?:_?[01])+|0o(?:_?[0-7])+|0(?:_?[0-7])*|[1-9](?:_?\d)*)$/i;

/**
 * Reads an integer as `strconv.ParseInt` does in base 0. It accepts the range of both signed and unsigned 64-bit types.
 */
export function parseGoInteger(text: string): bigint | undefined {
  const [, sign, digits] = INTEGER.exec(text) ?? [];
  if (digits === undefined) return undefined;
  const size = BigInt(digits.replaceAll('_', '').replace(/^0(?=\d)/, '0o'));
  if (sign === '-') return size <= INT64_LIMIT ? -size : undefined;
  return size < (sign === '+' ? INT64_LIMIT : 2n * INT64_LIMIT) ? size : undefined;
}

/** Reads a boolean as `strconv.ParseBool` does. */
export function parseGoBoolean(text: string): boolean | undefined {
  if (/^(1|t|T|true|True|TRUE)$/.test(text)) return true;
  return /^(0|f|F|false|False|FALSE)$/.test(text) ? false : undefined;
}

const UNIT_NS: Record<string, bigint> = {
  ns: 1n,
  us: 1000n,
  // Go accepts both the micro sign and the Greek letter mu.
  '\u00b5s': 1000n,
  '\u03bcs': 1000n,
  ms: 1_000_000n,
  s: 1_000_000_000n,
  m: 60_000_000_000n,
  h: 3_600_000_000_000n,
};

/**
 * Reads a duration as `time.ParseDuration` does, and returns nanoseconds. Examples are `1h30m`, `.5s` and a bare `0`.
 */
export function parseGoDurationNs(text: string): bigint | undefined {
  const unsigned = text.replace(/^[+-]/, '');
  if (unsigned === '0') return 0n;
  const parts = [...unsigned.matchAll(/(?=\.?\d)(\d*)(?:\.(\d*))?(ns|[u\u00b5\u03bcm]s|s|m|h)/gy)];
  if (parts.length === 0 || parts.map(([part]) => part).join('') !== unsigned) return undefined;
  let sum = 0n;
  for (const [, whole = '', fraction = '', unit = ''] of parts)
    sum += (BigInt(`${whole}${fraction}`) * (UNIT_NS[unit] ?? 0n)) / 10n ** BigInt(fraction.length);
  if (text.startsWith('-')) return sum <= INT64_LIMIT ? -sum : undefined;
  return sum < INT64_LIMIT ? sum : undefined;
}
