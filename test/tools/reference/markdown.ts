export const code = (text: string) => `\`${text}\``;

/** The mark on a generated page, which tells an editor where to make the change instead. */
export const generatedFrom = (source: string) =>
  `<!-- Generated from ${source} by \`npm run reference\`. -->`;

const row = (cells: string[]) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;

export const table = (headings: string[], rows: string[][]) =>
  [row(headings), `|${'---|'.repeat(headings.length)}`, ...rows.map(row)].join('\n');

/** Joins paragraphs, and leaves out those that are false or empty. */
export const page = (blocks: (string | false)[]) => `${blocks.filter(Boolean).join('\n\n')}\n`;
