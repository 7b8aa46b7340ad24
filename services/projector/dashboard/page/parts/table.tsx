import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { Button } from './button.tsx';

/** Only this many rows show at first, so that a large fleet renders as fast as a small one. The worst come first. */
const FIRST_ROWS = 25;
const MORE_ROWS = 200;

interface Props<T> {
  class: string;
  columns: string[];
  items: T[];
  row: (item: T) => ComponentChildren;
}

export function Table<T>({ class: name, columns, items, row }: Props<T>) {
  const [most, setMost] = useState(FIRST_ROWS);
  const hidden = items.length - most;
  return (
    <>
      <table class={name}>
        <thead>
          <tr>
            {columns.map((column) => (
              <th key={column} scope="col">
                {column}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{items.slice(0, most).map(row)}</tbody>
      </table>
      {items.length > FIRST_ROWS && (
        <p class="more">
          <Button onPress={() => setMost(hidden > 0 ? most + MORE_ROWS : FIRST_ROWS)}>
            {hidden > 0 ? `Show ${Math.min(hidden, MORE_ROWS)} more` : 'Show fewer'}
          </Button>
          {Math.min(most, items.length)} of {items.length}
        </p>
      )}
    </>
  );
}
