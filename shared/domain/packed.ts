type Row = readonly (string | number | null)[];

/**
 * Rows that are kept long and read seldom, as lines of JSON in one string, oldest first. That takes a fraction of the
 * memory of as many objects, and next to no time to load from a checkpoint.
 */
export type Packed<R extends Row> = string & { readonly rows?: R };

/** With `rows` added, and all but the last `kept` dropped. */
export function withRows<R extends Row>(packed: Packed<R>, rows: R[], kept: number): Packed<R> {
  const text = packed + rows.map((row) => `${JSON.stringify(row)}\n`).join('');
  let start = text.length;
  for (let count = 0; count < kept && start > 0; count++) start = text.lastIndexOf('\n', start - 2) + 1;
  return text.slice(start);
}

function rowAround<R extends Row>(packed: Packed<R>, index: number): R {
  return JSON.parse(packed.slice(packed.lastIndexOf('\n', index) + 1, packed.indexOf('\n', index)));
}

export const firstRow = <R extends Row>(packed: Packed<R>): R | undefined =>
  packed ? rowAround(packed, 0) : undefined;

/** The oldest row that has `text` in this column. */
export function rowWith<R extends Row>(packed: Packed<R>, column: number, text: string): R | undefined {
  const quoted = JSON.stringify(text);
  for (let at = packed.indexOf(quoted); at >= 0; at = packed.indexOf(quoted, at + 1)) {
    const row = rowAround(packed, at);
    if (row[column] === text) return row;
  }
  return undefined;
}
