/** `a`, `a and b`, `a, b and c`. */
export function list(items: string[]): string {
  return items.length < 2 ? items.join('') : `${items.slice(0, -1).join(', ')} and ${items.at(-1)}`;
}

export const count = (n: number, noun: string): string => `${n} ${noun}${n === 1 ? '' : 's'}`;

/** `a is down`, `a and b are down`. */
export const are = (items: string[], state: string): string =>
  `${list(items)} ${items.length === 1 ? 'is' : 'are'} ${state}`;

export function bytes(n: number): string {
  const units = ['bytes', 'KiB', 'MiB', 'GiB', 'TiB'];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, n)) / 10));
  return `${Number((n / 1024 ** power).toFixed(1))} ${units[power]}`;
}

/** The hint of a wait that needs nobody. */
export const BY_ITSELF = 'Nothing to do: this goes on by itself.';

const NAMES_SHOWN = 10;

/** As {@link list}, but `a, b and 7 others` where there are many. */
export const someOf = (names: string[], other = 'other'): string =>
  list(
    names.length > NAMES_SHOWN
      ? [...names.slice(0, NAMES_SHOWN), count(names.length - NAMES_SHOWN, other)]
      : names,
  );

/** Of the log. */
export const entries = (n: number): string => (n === 1 ? '1 entry' : `${n} entries`);
