/** As YAML says: by the byte order mark, or else by the zero byte that an ASCII character has in UTF-16. */
function encodingOf([first, second]: Uint8Array): string {
  if (first === 0xfe || first === 0) return 'utf-16be';
  return first === 0xff || second === 0 ? 'utf-16le' : 'utf-8';
}

const STRING_OR_COMMENT =
  /"(?:[^"\\\n]|\\.)*"?|'[^'\n]*'?|(?<![^\s,{}[\]"])(#.*|\/\/.*|\/\*[\s\S]*?(?:\*\/|$))/g;

/** JSON's comments are JavaScript's. Blanks take their place, so that all else stays where it is. */
function withoutJsonComments(text: string): string {
  const blanked = text.replace(
    STRING_OR_COMMENT,
    (all, comment?: string) => comment?.replace(/[^\n]/g, ' ') ?? all,
  );
  return /^[{[]/.test(blanked.trimStart()) ? blanked : text;
}

/** JSON has no mark between two documents: `jq` and `cat` put one object on the line after another. */
function withDocumentMarks(text: string): string {
  return text.trimStart().startsWith('{') ? text.replace(/(\}\s*\n)\{/g, '$1--- {') : text;
}

/** Beside lines that are indented with spaces, a tab could stand for any number of them, and YAML refuses it. */
function withoutTabs(text: string): string {
  return /^ +[^\s#]/m.test(text) ? text : text.replace(/^\t+/gm, (indent) => '  '.repeat(indent.length));
}

/** A file's bytes as text that YAML reads, and for a column of that text the one that an editor shows. */
export function textOf(bytes: Uint8Array): { text: string; columnOf(line: number, column: number): number } {
  const written = withoutJsonComments(
    new TextDecoder(encodingOf(bytes))
      .decode(bytes)
      .replace(/\r\r?\n|\r/g, '\n')
      // `cat` leaves a byte order mark between two files, and web pages have other spaces than the plain one.
      .replace(/^\ufeff+/gm, '')
      .replace(/\p{Zs}/gu, ' '),
  );
  const text = withDocumentMarks(withoutTabs(written));
  // Both of those add to the start of a line only.
  const lengths = written.split('\n').map((line) => line.length);
  const added = text.split('\n').map((line, index) => line.length - (lengths[index] ?? 0));
  return { text, columnOf: (line, column) => Math.max(1, column - (added[line - 1] ?? 0)) };
}
