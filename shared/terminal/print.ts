import { createColors } from 'picocolors';
import stringWidth from 'string-width';
import type { Reason } from '../contracts/errors.ts';

export type Colors = ReturnType<typeof createColors>;

export const isLive = (stream: NodeJS.WriteStream): boolean =>
  stream.isTTY === true && process.env.TERM !== 'dumb';

export const colorsFor = (stream: NodeJS.WriteStream): Colors =>
  createColors(isLive(stream) && !process.env.NO_COLOR);

/** Escapes every character that a terminal would act on. Use it for text from users, hosts or etcd. */
export const escapeControls = (text: string): string =>
  text.replace(
    /[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

export const print = (...lines: string[]): void =>
  void process.stdout.write(lines.map((line) => `${line}\n`).join(''));
export const printToStderr = (...lines: string[]): void =>
  void process.stderr.write(lines.map((line) => `${line}\n`).join(''));

/** `JSON.stringify` leaves some control characters as they are. Escaping them does not change the value. */
export const jsonLine = (value: unknown): string => escapeControls(JSON.stringify(value));
export const printJson = (value: unknown): void =>
  print(...JSON.stringify(value, null, 2).split('\n').map(escapeControls));

/** Aligns cells, which may be coloured already, in columns. */
export function table(rows: string[][]): string[] {
  const widest = (column: number) => Math.max(...rows.map((row) => stringWidth(row[column] ?? '')));
  const widths = (rows[0] ?? []).map((_, column) => widest(column));
  const pad = (cell: string, column: number) => cell + ' '.repeat((widths[column] ?? 0) - stringWidth(cell));
  return rows.map((row) => row.map(pad).join('  ').trimEnd());
}

const STATE_COLORS: Partial<Record<string, 'green' | 'yellow' | 'red'>> = {
  healthy: 'green',
  up: 'green',
  voter: 'green',
  online: 'green',
  degraded: 'yellow',
  unknown: 'yellow',
  unavailable: 'red',
  down: 'red',
  blocked: 'red',
  failed: 'red',
  offline: 'red',
};

/** Colours `text` by the state that `word` names. Colour only repeats what the text says. */
export function toned(word: string, colors: Colors, text = word): string {
  const color = STATE_COLORS[word];
  return color ? colors[color](text) : text;
}

export const reasonLines = (label: string, { message, hint }: Reason, colors: Colors): string[] => [
  `${label}${escapeControls(message)}`,
  ...(hint ? [`  ${colors.dim(escapeControls(hint))}`] : []),
];

export function printWarnings(warnings: Reason[], label = 'warning'): void {
  const colors = colorsFor(process.stderr);
  printToStderr(
    ...warnings.flatMap((warning) => reasonLines(`${colors.yellow(`${label}:`)} `, warning, colors)),
  );
}

export const shellQuote = (text: string): string =>
  /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
