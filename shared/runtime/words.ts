/** Joins items as `a`, `a and b`, or `a, b and c`. */
export function list(items: string[]): string {
  return items.length < 2 ? items.join('') : `${items.slice(0, -1).join(', ')} and ${items.at(-1)}`;
}

export const count = (n: number, noun: string): string => `${n} ${noun}${n === 1 ? '' : 's'}`;

/** Returns a clause such as `a is down` or `a and b are down`. */
export const are = (items: string[], state: string): string =>
  `${list(items)} ${items.length === 1 ? 'is' : 'are'} ${state}`;

export function bytes(n: number): string {
  const units = ['bytes', 'KiB', 'MiB', 'GiB', 'TiB'];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, n)) / 10));
  return `${Number((n / 1024 ** power).toFixed(1))} ${units[power]}`;
}

/** This is the hint for a wait that ends without any action by the user. */
export const BY_ITSELF = 'Nothing to do: this goes on by itself.';

const NAMES_SHOWN = 10;

/** Joins names as {@link list} does, but ends a long list with a count, as in `a, b and 7 others`. */
export const listSome = (names: string[], other = 'other'): string =>
  list(
    names.length > NAMES_SHOWN
      ? [...names.slice(0, NAMES_SHOWN), count(names.length - NAMES_SHOWN, other)]
      : names,
  );

/** Counts entries of the log. */
export const entries = (n: number): string => (n === 1 ? '1 entry' : `${n} entries`);
